"""A network's figures over the folds, and whether two networks differ."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import scipy.stats
from numpy.typing import NDArray

from fastmargin.learning.curves import Curves
from fastmargin.learning.metrics import (
    BinaryFigures,
    RocBand,
    binary_figures,
    confusion,
    mean_roc,
    multiclass_figures,
)
from fastmargin.learning.splits import Fold
from fastmargin.oct.tissue.settings import CLASSES

CLASS_METRICS = ("sensitivity", "specificity", "precision", "npv", "accuracy", "auc")
_MALIGNANT = CLASSES.index("malignant")


@dataclass(frozen=True)
class Spread:
    """A fold that cannot give the figure has NaN, and counts in neither mean nor deviation."""

    mean: float
    sd: float
    folds: tuple[float, ...]


@dataclass(frozen=True)
class NetworkFigures:
    metrics: dict[str, Spread]  # "accuracy", "mcc", and for example "malignant.sensitivity"
    confusion: tuple[tuple[int, ...], ...]  # [true][predicted], summed over the folds
    roc: dict[str, RocBand]  # by class
    malignant: BinaryFigures  # against the rest, of all folds together
    # Spearman's, over the epochs, between the validation loss and the validation MCC.
    loss_correlation: Spread
    unlike_training: int  # scored here, though `classify` would call them indeterminate
    curves: tuple[Curves, ...]  # by fold
    probabilities: list[list[float]]  # sub-images × CLASSES


@dataclass(frozen=True)
class Comparison:
    first: str
    second: str
    p_values: dict[str, float]  # two-sided, of Wilcoxon's signed-rank test over folds, by metric


def network_figures(
    truth: NDArray[np.int64],
    probabilities: NDArray[np.float32],
    patients: NDArray[np.str_],
    folds: Sequence[Fold],
    curves: Sequence[Curves],
    unlike_training: int,
) -> NetworkFigures:
    each = [multiclass_figures(truth[f.test], probabilities[f.test], CLASSES) for f in folds]
    # The MCC of a single class is 0 by convention, however right the network is.
    mixed = [len(set(truth[fold.test])) > 1 for fold in folds]
    values = {
        "accuracy": [one.accuracy for one in each],
        "mcc": [one.mcc if has else math.nan for one, has in zip(each, mixed, strict=True)],
    }
    for name in CLASSES:
        for metric in CLASS_METRICS:
            values[f"{name}.{metric}"] = [getattr(one.classes[name], metric) for one in each]
    predicted = probabilities.argmax(1)
    return NetworkFigures(
        metrics={name: _spread(found) for name, found in values.items()},
        confusion=confusion(truth, predicted, len(CLASSES)),
        roc={name: mean_roc([one.classes[name].roc for one in each]) for name in CLASSES},
        malignant=binary_figures(
            truth == _MALIGNANT, predicted == _MALIGNANT, probabilities[:, _MALIGNANT], patients
        ),
        loss_correlation=_spread([_loss_correlation(one) for one in curves]),
        unlike_training=unlike_training,
        curves=tuple(curves),
        probabilities=probabilities.astype(float).round(6).tolist(),
    )


def wilcoxon_p(first: Sequence[float], second: Sequence[float]) -> float:
    """NaN where no fold has both figures."""
    # Rounded, so that differences which are equal but for floating point tie.
    differences = np.subtract(first, second).round(12)
    differences = differences[np.isfinite(differences)]
    if not differences.any():
        return 1.0 if len(differences) else math.nan
    return float(scipy.stats.wilcoxon(differences[differences != 0]).pvalue)


def _spread(values: Sequence[float]) -> Spread:
    known = [value for value in values if not math.isnan(value)]
    mean = float(np.mean(known)) if known else math.nan
    sd = float(np.std(known, ddof=1)) if len(known) > 1 else math.nan
    return Spread(mean, sd, tuple(values))


def _loss_correlation(curves: Curves) -> float:
    loss, mcc = curves.validation["loss"], curves.validation["mcc"]
    if min(len(set(loss)), len(set(mcc))) < 2:
        return math.nan
    return float(scipy.stats.spearmanr(loss, mcc).statistic)
