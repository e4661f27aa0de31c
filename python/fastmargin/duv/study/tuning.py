"""Choosing a rule and its threshold, for a stated sensitivity, on patients that trees never saw."""

import numbers
from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

from fastmargin.duv.model import Tuning
from fastmargin.duv.settings import MAX_SCORE_THRESHOLD, RULES
from fastmargin.duv.study.study import Cases, Study
from fastmargin.duv.verdict import score_of
from fastmargin.errors import InputError
from fastmargin.learning.metrics import auc


class Tuner:
    """Making one refuses what cannot be tuned. A rule that the user chose is kept."""

    def __init__(self, study: Study, sensitivity: float) -> None:
        is_number = isinstance(sensitivity, numbers.Real) and not isinstance(sensitivity, bool)
        if not (is_number and 0 < sensitivity <= 1):
            raise InputError(f"tune takes a sensitivity above 0, up to 1, not {sensitivity!r}")
        if "score_threshold" in study.given:
            raise InputError("tuning chooses the score threshold, so do not give one")
        if study.cohort.ready_cut:
            raise InputError("tuning needs whole slides, and these images are ready-cut patches")
        self._study, self._sensitivity = study, float(sensitivity)
        self._rules = [study.given["rule"]] if "rule" in study.given else list(RULES)

    def __call__(self, folds: Sequence[Cases]) -> Tuning:
        study, cases, results = self._study, np.concatenate(folds), []
        for fold, fitted in zip(folds, study.fit_trees(all_but_one(folds)), strict=True):
            results += study.results(fitted, fold, study.settings)
        scored = [result for result in results if len(result.patches)]
        truth = study.cohort.labels[cases][[len(r.patches) > 0 for r in results]] == "malignant"
        if truth.all() or not truth.any():
            raise InputError("tuning needs benign and malignant slides with tissue")
        scores = {r: np.array([score_of(each.patches, r) for each in scored]) for r in self._rules}
        return best_rule(scores, truth, self._sensitivity)


def all_but_one(folds: Sequence[Cases]) -> list[Cases]:
    return [np.setdiff1d(np.concatenate(folds), fold) for fold in folds]


def best_rule(
    scores: Mapping[str, NDArray[np.float64]], truth: NDArray[np.bool_], sensitivity: float
) -> Tuning:
    """Of the rules that reach the sensitivity, the most specific; then the one of largest AUC."""
    best = max(
        (_threshold(rule, score, truth, sensitivity) for rule, score in scores.items()),
        key=lambda t: (min(t.sensitivity, sensitivity), t.specificity, auc(truth, scores[t.rule])),
    )
    if best.sensitivity < sensitivity:
        raise InputError(
            f"no threshold on {' or '.join(scores)} reaches a sensitivity of {sensitivity:g}, "
            f"since some malignant slides score 0; the most is {best.sensitivity:.3f}"
        )
    return best


def _threshold(
    rule: str, score: NDArray[np.float64], truth: NDArray[np.bool_], sensitivity: float
) -> Tuning:
    """Midway between the lowest score that must be caught and the benign score next below it.

    Any threshold between those two is as specific on these slides, and a lower one safer on others.
    """
    malignant = np.sort(score[truth])[::-1]
    lowest = malignant[np.argmax(np.arange(1, len(malignant) + 1) / len(malignant) >= sensitivity)]
    below = score[~truth & (score < lowest)].max(initial=0)
    threshold = min(float(lowest + below) / 2, MAX_SCORE_THRESHOLD)
    right = (score > threshold) == truth
    return Tuning(
        rule, threshold, sensitivity, right[truth].mean().item(), right[~truth].mean().item()
    )
