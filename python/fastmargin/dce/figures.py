"""How well one network does, and how two compare on the same cases."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from fastmargin.dce.result import Result
from fastmargin.learning import metrics


@dataclass(frozen=True)
class Comparison:
    first: str
    second: str
    auc_difference: float  # the first's less the second's, on the cases that both score
    interval: tuple[float, float]  # 95 %, from a bootstrap of patients that keeps the pairs


def figures_of(
    truth: NDArray[np.bool_], results: Sequence[Result], patients: NDArray[np.int64], seed: int
) -> metrics.BinaryFigures | None:
    """By the paper's rule, with no safeguard. None where no case has a score."""
    scores = np.array([result.score for result in results])
    if not (scored := np.isfinite(scores)).any():
        return None
    said = scores[scored] > results[0].provenance.settings.threshold
    return metrics.binary_figures(truth[scored], said, scores[scored], patients[scored], seed)


def compare(
    names: tuple[str, str],
    truth: NDArray[np.bool_],
    scores: NDArray[np.float64],
    patients: NDArray[np.int64],
    seed: int,
) -> Comparison:
    """`scores` has a row for each of the two networks."""
    both = np.flatnonzero(np.isfinite(scores).all(0))
    if len(set(truth[both])) < 2:
        return Comparison(*names, math.nan, (math.nan, math.nan))

    def difference(rows: NDArray[np.int64]) -> float:
        first, second = (metrics.auc(truth[rows], each[rows]) for each in scores)
        return first - second

    found, patient = np.unique(patients[both], return_inverse=True)
    even = np.ones(len(found)) / len(found)
    draws = np.random.default_rng(seed).multinomial(len(found), even, metrics.RESAMPLES)
    drawn = [difference(both.repeat(counts[patient])) for counts in draws]
    low, high = np.nanpercentile(drawn, (2.5, 97.5)).tolist()
    return Comparison(*names, difference(both), (low, high))


def box_overlap(result: Result) -> float:
    """The detector's mean intersection over union, in the slices with lesion."""
    drawn, found = result.prepared.boxes, np.array([each.box for each in result.evidence])
    shown = np.isfinite(drawn[:, 0])
    if not shown.any():
        return 0.0
    centres, sizes = np.split(np.stack([drawn[shown], found[shown]]), 2, axis=2)
    shared = ((centres + sizes / 2).min(0) - (centres - sizes / 2).max(0)).clip(0).prod(1)
    return float((shared / (sizes.prod(2).sum(0) - shared)).mean())
