import math

import numpy as np
import pytest
from scipy import stats
from sklearn import metrics as reference

from fastmargin.learning import metrics


@pytest.mark.parametrize("seed", range(3))
def test_binary_figures_equal_scikit_learns_with_tied_scores(seed):
    random = np.random.default_rng(seed)
    truth = random.random(60) < 0.4
    score = np.round(truth + random.normal(0, 0.8, 60), 1)
    found = metrics.binary_figures(truth, score > 0.5, score, np.arange(60) // 3)
    assert found.auc == pytest.approx(reference.roc_auc_score(truth, score))
    assert found.accuracy == pytest.approx(reference.accuracy_score(truth, score > 0.5))
    assert found.sensitivity == pytest.approx(reference.recall_score(truth, score > 0.5))
    assert found.specificity == pytest.approx(reference.recall_score(~truth, score <= 0.5))
    assert np.array_equal(found.confusion, reference.confusion_matrix(truth, score > 0.5))
    assert all(low < getattr(found, k) < high for k, (low, high) in found.intervals.items())


def test_copies_of_a_patients_case_do_not_narrow_an_interval():
    truth, right = np.arange(20) % 2 == 0, np.arange(20) >= 6
    copies = [array.repeat(50) for array in (truth, truth == right, 1.0 * truth)]
    by_patient = metrics.binary_figures(*copies, np.arange(20).repeat(50))
    by_case = metrics.binary_figures(*copies, np.arange(1000))
    assert np.ptp(by_patient.intervals["accuracy"]) == pytest.approx(0.4, abs=0.06)
    assert np.ptp(by_case.intervals["accuracy"]) < 0.07


def test_a_perfect_figure_is_as_sure_as_its_patients_allow():
    truth = np.arange(40) < 20
    found = metrics.binary_figures(truth, truth, 1.0 * truth, np.arange(40) // 4)
    wilson = stats.binomtest(5, 5).proportion_ci(method="wilson")
    assert found.intervals["sensitivity"] == pytest.approx(tuple(wilson), abs=1e-6)
    assert found.intervals["auc"][0] < 0.6


def test_a_missing_class_gives_nan_and_not_a_figure():
    found = metrics.binary_figures([0, 0], [0, 1], [0.1, 0.9], [0, 1])
    assert found.specificity == 0.5
    assert all(map(math.isnan, (found.sensitivity, found.auc, *found.intervals["auc"])))


def test_multiclass_figures_equal_scikit_learns():
    random = np.random.default_rng(0)
    truth = random.integers(0, 3, 200)
    probabilities = np.eye(3)[truth] + 2 * random.random((200, 3))
    said = probabilities.argmax(1)
    found = metrics.multiclass_figures(truth, probabilities, "abc")
    assert found.mcc == pytest.approx(reference.matthews_corrcoef(truth, said))
    expected = reference.precision_recall_fscore_support(truth, said)
    for k, figures in enumerate(found.classes.values()):
        ours = figures.precision, figures.sensitivity, figures.f1
        assert ours == pytest.approx([column[k] for column in expected[:3]])
        assert figures.specificity == pytest.approx(reference.recall_score(truth != k, said != k))
        assert figures.npv == pytest.approx(reference.precision_score(truth != k, said != k))
        assert figures.auc == pytest.approx(
            reference.roc_auc_score(truth == k, probabilities[:, k])
        )


def test_the_mean_curve_has_the_mean_area():
    perfect, chance = metrics.Roc((0, 0, 1), (0, 1, 1)), metrics.Roc((0, 1), (0, 1))
    mean = metrics.mean_roc([perfect, chance, metrics.Roc((), ())])
    assert np.trapezoid(mean.true_positive_rate, mean.false_positive_rate) == pytest.approx(0.75)
    assert mean.sd[501] == pytest.approx(np.std([1, 0.5], ddof=1))
