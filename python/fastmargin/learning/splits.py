"""Splits that keep each patient on one side. Augment after splitting, and no copy can leak."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray

from fastmargin.errors import InputError
from fastmargin.ops.arrays import whole_number

VALIDATION_SHARE = 0.2
_SHUFFLES = 20


@dataclass(frozen=True, eq=False)
class Fold:
    train: NDArray[np.int64]  # indices of cases, rising
    test: NDArray[np.int64]


def number_patients(patients: Sequence[Hashable | None]) -> NDArray[np.int64]:
    """From 0, in order of first appearance. Each None is a patient of its own."""
    numbers: dict[Hashable, int] = {}
    keys = (object() if patient is None else patient for patient in patients)
    return np.array([numbers.setdefault(key, len(numbers)) for key in keys], np.int64)


def patient_folds(labels: ArrayLike, patients: ArrayLike, count: int, seed: int) -> list[Fold]:
    """Stratified folds. Every case is tested once, and every fold trains on every class."""
    from sklearn.model_selection import StratifiedGroupKFold  # a second to import

    labels, patients = np.asarray(labels), np.asarray(patients)
    count, seed = whole_number("folds", count, least=2), whole_number("seed", seed)
    classes = np.unique(labels)
    if (found := len(np.unique(patients))) < count:
        raise InputError(f"{count} folds need {count} patients, but there are {found}")
    for label in classes.tolist():
        if len(np.unique(patients[labels == label])) < 2:
            raise InputError(f"only one patient has the label {label}, so it cannot be validated")

    # scikit-learn objects to a class with fewer cases than folds. Repeating every case alike
    # changes no share of any class.
    cases = np.tile(np.arange(len(labels)), count // 2 + 1)
    shuffles = np.random.RandomState(np.random.MT19937(seed))
    for _ in range(_SHUFFLES):
        splitter = StratifiedGroupKFold(count, shuffle=True, random_state=shuffles)
        folds = [
            Fold(train[train < len(labels)], test[test < len(labels)])
            for train, test in splitter.split(cases, labels[cases], patients[cases])
        ]
        if all(len(f.test) and len(np.unique(labels[f.train])) == len(classes) for f in folds):
            return folds
    raise InputError(f"the patients do not split into {count} folds that train on every class")


def hold_out(labels: ArrayLike, patients: ArrayLike, share: float, seed: int) -> Fold:
    """About this share of the cases, and at least one patient, set aside for validation."""
    count = min(round(1 / share), len(np.unique(np.asarray(patients))))
    return patient_folds(labels, patients, max(2, count), seed)[0]
