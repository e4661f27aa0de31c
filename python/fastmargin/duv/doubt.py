"""How far rounding could have moved each patch's probability, and whether that could matter."""

import dataclasses
import math

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit, logit

from fastmargin.duv.result import Provenance, Result
from fastmargin.duv.verdict import Evidence, decide
from fastmargin.learning.tree_directions import directions
from fastmargin.learning.trees import Trees
from fastmargin.ops.arrays import Array

# Every feature is moved at once by this many times its typical rounding error, each the way that
# the trees feel most. Some trees use a feature the other way, so the log-odds get slack as well,
# in proportion to that error. Both figures come from held-out patches of real tissue.
_REACH, _SLACK = 1.5, 15
_DECODER_ERROR = 0.025  # of features, where a JPEG's colour is upsampled as nvJPEG does


class Predictor:
    """Features to rows of probability, and the least and most that it could be in fp32."""

    def __init__(self, trees: Trees, model: bytes, feature_error: float) -> None:
        """`feature_error` is relative to the features' norm. With 0, nothing is in doubt."""
        self.trees, self._error = trees, feature_error
        self._ways = None  # unmoved, down and up × 1 × features
        if feature_error:
            self._ways = trees.place(
                np.array([0, -1, 1], np.float32)[:, None, None] * directions(model)
            )

    def __call__(self, features: Array, loosely_decoded: bool = False) -> NDArray[np.float32]:
        if self._ways is None:
            return np.stack([self.trees(features)] * 3, 1)
        self.trees.check_width(features)
        error = math.hypot(self._error, _DECODER_ERROR * loosely_decoded)
        # Rounding errors grow with a feature, but small features also inherit those of the rest.
        squares = features * features
        push = _REACH * error * ((squares + squares.mean(1, keepdims=True)) / 2) ** 0.5
        # In one call, since on a GPU each waits for the device.
        moved = (features + self._ways * push).reshape(-1, features.shape[1])
        probability, *_ = seen = self.trees(moved).reshape(3, -1)
        odds = logit(seen)
        low, high = expit(odds.min(0) - _SLACK * error), expit(odds.max(0) + _SLACK * error)
        return np.stack([probability, low, high], 1)


def doubtful_cells(
    evidence: Evidence, low: NDArray[np.float32], high: NDArray[np.float32], made: Provenance
) -> NDArray[np.bool_]:
    """The cells to classify again in fp32: none, unless they could change the label or reason.

    More malignant patches never move a label towards benign, so the two extremes settle it.
    """
    threshold = made.settings.patch_threshold
    doubtful = (
        low < high if made.settings.rule == "mean" else (low <= threshold) & (high > threshold)
    )
    doubtful &= evidence.valid
    if doubtful.any():
        least, most = (
            _verdict(decide(dataclasses.replace(evidence, probability=extreme), made))
            for extreme in (low, high)
        )
        doubtful &= least != most
    return doubtful


def _verdict(result: Result) -> tuple[str, str | None]:
    return result.label, result.reason
