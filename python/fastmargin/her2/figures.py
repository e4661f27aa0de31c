"""How well scores match the labels. A figure that the cases cannot give is NaN."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastmargin.learning import metrics

POOLED = ("precision", "recall", "auc")


@dataclass(frozen=True)
class Figures:
    accuracy: float
    # Means over the classes that occur. One that is never predicted has a precision of 0.
    precision: float
    recall: float
    auc: float
    weighted_kappa: float  # quadratic
    pooled: dict[str, float]
    classes: dict[str, metrics.ClassFigures]
    confusion: tuple[tuple[int, ...], ...]  # [true][predicted]
    highest: metrics.BinaryFigures  # the last class against the rest, with intervals


def figures_of(
    truth: NDArray[np.int64],
    probabilities: NDArray[Any],
    groups: NDArray[np.int64],
    classes: Sequence[str],
) -> Figures:
    found, last = metrics.multiclass_figures(truth, probabilities, classes), len(classes) - 1
    present = [found.classes[classes[k]] for k in np.unique(truth)]
    return Figures(
        accuracy=found.accuracy,
        precision=float(np.nan_to_num([each.precision for each in present]).mean()),
        recall=float(np.mean([each.sensitivity for each in present])),
        auc=float(np.mean([each.auc for each in present])),
        weighted_kappa=weighted_kappa(found.confusion),
        pooled=pooled(truth, probabilities),
        classes=found.classes,
        confusion=found.confusion,
        highest=metrics.binary_figures(
            truth == last, probabilities.argmax(1) == last, probabilities[:, last], groups
        ),
    )


def weighted_kappa(confusion: Sequence[Sequence[int]]) -> float:
    """Cohen's, where a mistake costs the square of the number of classes that it is off by."""
    counts, ranks = np.array(confusion, np.float64), np.arange(len(confusion))
    cost = np.subtract.outer(ranks, ranks) ** 2
    by_chance = (cost * np.outer(counts.sum(1), counts.sum(0))).sum() / counts.sum()
    return float(1 - (cost * counts).sum() / by_chance) if by_chance else math.nan


def pooled(truth: NDArray[np.int64], probabilities: NDArray[Any]) -> dict[str, float]:
    """As Keras's metrics count: each pair of a case and a class is a yes above 0.5."""
    true, said = truth[:, None] == np.arange(probabilities.shape[1]), probabilities > 0.5
    hits = int((true & said).sum())
    precision = hits / int(said.sum()) if said.any() else math.nan
    area = metrics.auc(true.ravel(), probabilities.ravel())
    return dict(zip(POOLED, (precision, hits / len(truth), area), strict=True))
