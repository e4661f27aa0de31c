import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fastmargin import InputError
from fastmargin.learning.splits import hold_out, number_patients, patient_folds


@given(st.integers(0, 10_000), st.integers(2, 6))
def test_each_case_is_tested_once_and_no_patient_is_split(seed, count):
    random = np.random.default_rng(seed)
    patients = np.r_[np.arange(6), random.integers(0, 9, random.integers(0, 40))]
    labels = np.r_[[0, 1] * 3, random.integers(0, 2, len(patients) - 6)]
    folds = patient_folds(labels, patients, count, seed)
    assert sorted(np.concatenate([fold.test for fold in folds])) == list(range(len(labels)))
    for fold in folds:
        assert len(fold.train) + len(fold.test) == len(labels)
        assert not set(patients[fold.train]) & set(patients[fold.test])
        assert set(labels[fold.train]) == {0, 1}


def test_folds_are_stratified_and_follow_the_seed():
    labels, patients = np.arange(100) < 20, np.arange(100)
    first, again, other = (patient_folds(labels, patients, 5, seed) for seed in (1, 1, 2))
    assert [labels[fold.test].sum() for fold in first] == [4] * 5
    assert first[0].test.tolist() == again[0].test.tolist() != other[0].test.tolist()
    assert len(hold_out(labels, patients, 0.1, 0).test) == 10


def test_too_few_patients_are_refused():
    with pytest.raises(InputError, match="5 folds need 5 patients, but there are 4"):
        patient_folds([0, 1, 0, 1], [0, 1, 2, 3], 5, 0)
    with pytest.raises(InputError, match="only one patient has the label malignant"):
        patient_folds(["benign", "malignant", "malignant", "benign"], [0, 1, 1, 2], 2, 0)


def test_an_unknown_patient_is_nobody_else():
    assert number_patients(["b", None, "a", None, "b"]).tolist() == [0, 1, 2, 3, 0]
