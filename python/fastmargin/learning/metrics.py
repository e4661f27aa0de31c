"""How well predictions match the truth. A figure that the cases cannot give is NaN."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

RESAMPLES = 2000
_Z = 1.959964  # of a 95 % interval

Floats = NDArray[np.float64]


@dataclass(frozen=True)
class Roc:
    false_positive_rate: tuple[float, ...]
    true_positive_rate: tuple[float, ...]


@dataclass(frozen=True)
class RocBand(Roc):
    sd: tuple[float, ...]  # of the true positive rate, among the curves that were averaged


@dataclass(frozen=True)
class BinaryFigures:
    accuracy: float
    sensitivity: float
    specificity: float
    auc: float
    intervals: dict[str, tuple[float, float]]  # 95 %, for each of those four
    confusion: tuple[tuple[int, ...], ...]  # [true][predicted], the negative class first
    roc: Roc


@dataclass(frozen=True)
class ClassFigures:
    """One class against the rest."""

    accuracy: float
    sensitivity: float
    specificity: float
    precision: float
    npv: float
    f1: float
    auc: float
    roc: Roc


@dataclass(frozen=True)
class MulticlassFigures:
    accuracy: float
    mcc: float
    classes: dict[str, ClassFigures]
    confusion: tuple[tuple[int, ...], ...]  # [true][predicted]


def binary_figures(
    truth: ArrayLike, predicted: ArrayLike, score: ArrayLike, patients: ArrayLike, seed: int = 0
) -> BinaryFigures:
    """With intervals from a bootstrap that draws whole patients. Scores must be finite.

    A bootstrap of few patients is too narrow, and of perfect ones has no width. So an interval
    also covers Wilson's for independent cases or, where the figure is 0 or 1, for the patients.
    """
    truth, predicted = np.asarray(truth, bool), np.asarray(predicted, bool)
    names, patient = np.unique(np.asarray(patients), return_inverse=True)
    right, area = truth == predicted, _weighted_auc(truth, np.asarray(score))
    among = {"accuracy": np.ones_like(truth), "sensitivity": truth, "specificity": ~truth}
    cases, hits = (
        np.array([np.bincount(patient, mask & kept, len(names)) for mask in among.values()])
        for kept in (True, right)
    )

    def figures(draws: NDArray[Any]) -> Floats:
        return np.append(_ratio(hits @ draws, cases @ draws), area(draws[patient]))

    found = figures(np.ones(len(names)))
    random, even = np.random.default_rng(seed), np.ones(len(names)) / len(names)
    drawn = np.array([figures(random.multinomial(len(even), even)) for _ in range(RESAMPLES)])
    sizes = np.stack([cases.sum(1), (cases > 0).sum(1)], 1)
    sizes = np.vstack([sizes, sizes[1:].min(0)])  # an AUC is as sure as its smaller class
    intervals = {
        name: _interval(found[i], drawn[:, i], *sizes[i]) for i, name in enumerate((*among, "auc"))
    }
    accuracy, sensitivity, specificity, auc = found.tolist()
    matrix = confusion(truth, predicted, 2)
    return BinaryFigures(
        accuracy, sensitivity, specificity, auc, intervals, matrix, roc_curve(truth, score)
    )


def multiclass_figures(
    truth: ArrayLike, probabilities: ArrayLike, names: Sequence[str]
) -> MulticlassFigures:
    """`truth` indexes `names`, and the prediction is the most probable class."""
    truth, probabilities = np.asarray(truth), np.asarray(probabilities)
    matrix = confusion(truth, probabilities.argmax(1), len(names))
    counts = np.array(matrix, np.float64)
    total, hit, true, said = counts.sum(), counts.diagonal(), counts.sum(1), counts.sum(0)
    rejected = total - true - said + hit
    columns = np.stack(
        [
            _ratio(hit + rejected, total),
            _ratio(hit, true),
            _ratio(rejected, total - true),
            _ratio(hit, said),
            _ratio(rejected, total - said),
            _ratio(2 * hit, true + said),
        ]
    )
    classes = {}
    for k, name in enumerate(names):
        accuracy, sensitivity, specificity, precision, npv, f1 = columns[:, k].tolist()
        case = truth == k, probabilities[:, k]
        classes[name] = ClassFigures(
            accuracy, sensitivity, specificity, precision, npv, f1, auc(*case), roc_curve(*case)
        )
    spread = math.sqrt((total**2 - said @ said) * (total**2 - true @ true))
    mcc = float(hit.sum() * total - true @ said) / spread if spread else 0.0
    return MulticlassFigures(float(_ratio(hit.sum(), total)), mcc, classes, matrix)


def confusion(truth: ArrayLike, predicted: ArrayLike, classes: int) -> tuple[tuple[int, ...], ...]:
    pairs = np.asarray(truth, np.int64) * classes + np.asarray(predicted, np.int64)
    counts = np.bincount(pairs, minlength=classes**2).reshape(classes, classes)
    return tuple(map(tuple, counts.tolist()))


def auc(truth: ArrayLike, score: ArrayLike) -> float:
    truth = np.asarray(truth, bool)
    return _weighted_auc(truth, np.asarray(score))(np.ones(len(truth)))


def roc_curve(truth: ArrayLike, score: ArrayLike) -> Roc:
    """Empty where a class is missing."""
    from sklearn import metrics  # a second to import

    if len(np.unique(np.asarray(truth))) < 2:
        return Roc((), ())
    false, true, _ = metrics.roc_curve(truth, score)
    return Roc(tuple(false.tolist()), tuple(true.tolist()))


def mean_roc(curves: Sequence[Roc]) -> RocBand:
    """The curves that are not empty, averaged at 1,001 rates of false positives."""
    at = np.linspace(0, 1, 1001)
    heights = [
        np.interp(at, curve.false_positive_rate, curve.true_positive_rate)
        for curve in curves
        if curve.true_positive_rate
    ]
    if not heights:
        return RocBand((), (), ())
    sd = np.std(heights, 0, ddof=len(heights) > 1)
    return RocBand(*((0.0, *values.tolist()) for values in (at, np.mean(heights, 0), sd)))


def wilson_interval(share: float, count: float) -> tuple[float, float]:
    centre = share + _Z**2 / (2 * count)
    reach = _Z * math.sqrt(share * (1 - share) / count + (_Z / (2 * count)) ** 2)
    scale = 1 + _Z**2 / count
    return max(0.0, (centre - reach) / scale), min(1.0, (centre + reach) / scale)


def _weighted_auc(truth: NDArray[np.bool_], score: Floats) -> Callable[[Floats], float]:
    """Sorts once, so that each of a bootstrap's thousands of weightings takes linear time."""
    levels, level = np.unique(score, return_inverse=True)
    bins = 2 * level + truth

    def area(weights: Floats) -> float:
        negative, positive = np.bincount(bins, weights, 2 * len(levels)).reshape(-1, 2).T
        beaten = negative.cumsum() - negative / 2
        return float(_ratio((positive * beaten).sum(), positive.sum() * negative.sum()))

    return area


def _interval(value: float, drawn: Floats, cases: float, patients: float) -> tuple[float, float]:
    if math.isnan(value):
        return math.nan, math.nan
    ends = wilson_interval(value, patients if value in (0, 1) else cases)
    both = [value, *ends, *np.nanpercentile(drawn, (2.5, 97.5))]
    return float(min(both)), float(max(both))


def _ratio(part: ArrayLike, whole: ArrayLike) -> Floats:
    with np.errstate(invalid="ignore"):
        return np.asarray(np.divide(part, whole), np.float64)
