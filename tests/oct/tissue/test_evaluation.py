import json
import math

import numpy as np
import pytest
import scipy.stats
from sklearn import metrics as reference

from fastmargin.learning.curves import Curves
from fastmargin.learning.splits import Fold
from fastmargin.oct.tissue.figures import network_figures, wilcoxon_p


def test_each_patient_is_tested_in_one_fold(evaluation):
    tested = evaluation.sub_images
    assert len(set(zip(tested.specimen, tested.fold, strict=True))) == len(set(tested.fold)) == 3
    for number, specimen in enumerate(evaluation.specimens):
        assert tested.specimen.count(number) == sum(specimen.counts.values())
        others = sum(specimen.indeterminate.values()) + specimen.background + specimen.unlabelled
        assert tested.specimen.count(number) + others == 64


def test_the_figures_are_scikit_learns_of_the_predictions_listed(evaluation):
    plain = json.loads(json.dumps(evaluation.to_dict(), allow_nan=False))
    assert (list(plain["networks"]), plain["synthetic"]) == (["oct", "both"], True)
    truth, fold = (np.array(plain["sub_images"][key]) for key in ("label", "fold"))
    for found in plain["networks"].values():
        shares = np.array(found["probabilities"])
        said = shares.argmax(1)
        assert found["confusion"] == reference.confusion_matrix(truth, said).tolist()
        for name, score in {
            "mcc": lambda t, s, _: reference.matthews_corrcoef(t, s),
            "benign_dense.sensitivity": lambda t, s, _: reference.recall_score(t == 1, s == 1),
            "malignant.auc": lambda t, _, p: reference.roc_auc_score(t == 2, p[:, 2]),
        }.items():
            each = [score(*(a[fold == k] for a in (truth, said, shares))) for k in range(3)]
            spread = found["metrics"][name]
            assert spread["folds"] == pytest.approx(each, abs=0.01)
            assert (spread["mean"], spread["sd"]) == pytest.approx(
                (np.mean(each), np.std(each, ddof=1)), abs=0.01
            )


def test_the_networks_are_compared_fold_by_fold(evaluation):
    (pair,) = evaluation.comparisons
    first, second = (evaluation.networks[k].metrics["malignant.auc"].folds for k in ("oct", "both"))
    assert first != second
    assert pair.p_values["malignant.auc"] == scipy.stats.wilcoxon(first, second).pvalue


def test_wilcoxons_test_is_exact_and_passes_over_missing_folds():
    gains = np.arange(1, 11) / 100
    assert wilcoxon_p(0.8 + gains, [0.8] * 10) == 2 / 2**10
    assert wilcoxon_p([*(0.8 + gains[:9]), math.nan], [0.8] * 10) == 2 / 2**9
    assert wilcoxon_p([0.3, 1], [0.1 + 0.2, 1]) == 1
    assert math.isnan(wilcoxon_p([math.nan], [1]))


def test_a_fold_without_a_class_does_not_count_in_its_figures():
    truth = np.array([0, 1, 2, 0, 0])
    folds = [Fold(None, np.arange(3)), Fold(None, np.arange(3, 5))]
    curves = [Curves(validation={"loss": [3, 2, 1], "mcc": [0, 0.1, 0.9]})] * 2
    found = network_figures(truth, np.eye(3)[truth], list("aaabb"), folds, curves, 0)
    for name in ("mcc", "malignant.sensitivity", "adipose.auc"):
        assert found.metrics[name].mean == 1
        assert math.isnan(found.metrics[name].folds[1])
    assert found.loss_correlation.mean == -1
