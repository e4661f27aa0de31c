"""What a model's training patches looked like, and whether a slide's are like them.

It rests on exact integer sums of pixels, so no engine or precision changes the answer.
"""

import functools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy.spatial.distance import cdist

# Each measure, and the least difference in it that counts. All but the last are logarithms.
TOLERANCES = {
    "brightness": 0.5,
    "red against blue": 0.15,
    "green against red and blue": 0.15,
    "detail in red against blue": 0.25,
    "detail in green against red and blue": 0.25,
    "contrast": 0.4,
    "sharpness": 0.25,
    "saturation": 0.3,
}
_MAX_EXAMPLES, _BLENDS = 384, 128
_MAX_PATCHES = 64  # of one slide, that are compared
_MAX_SLIDES = 512  # that set the tolerances
_UNLIKE_SHARE = 1 / 3  # of a slide's patches
# Of the differences between patients in training: the quantile that must pass, and the room left.
_USUAL, _HEADROOM = 0.95, 1.5
_MAX_WIDENING = 4

Texture = NDArray[np.int64]  # patches × the sums of kernels/texture
Measures = NDArray[np.float64]  # patches × measures


def _measure(texture: NDArray[Any]) -> Measures:
    means = texture[:, 1:] / np.maximum(1, texture[:, :1])
    # The offsets keep noise in a dark or flat channel from looking like a large ratio.
    colour, clipped, coarse, fine = means[:, :3] + 4, means[:, 3], means[:, 4:7] + 2, means[:, 7:]
    (red, green, blue), (in_red, in_green, in_blue) = np.log(colour).T, np.log(coarse).T
    return np.column_stack(
        [
            np.log(colour.mean(1)),
            red - blue,
            green - (red + blue) / 2,
            in_red - in_blue,
            in_green - (in_red + in_blue) / 2,
            np.log(coarse.sum(1) / colour.sum(1)),
            np.log((fine.min(1) + 1.5) / coarse.sum(1)),  # motion blurs one direction only
            clipped,
        ]
    )


@dataclass(frozen=True)
class Likeness:
    distance: float  # above 1, the slide is unlike the training slides
    measure: str  # in which it differs most


@dataclass(frozen=True)
class Appearance:
    examples: tuple[tuple[float, ...], ...]  # the measures of some training patches, and blends
    tolerances: tuple[float, ...]

    @classmethod
    def of(cls, textures: Sequence[Texture], patients: Sequence[int]) -> Self:
        """Wide enough that each patient's slides would pass for the other patients'."""
        least = np.array(list(TOLERANCES.values()))
        slides, everything = [_measure(each) for each in textures], np.concatenate(textures)
        chosen = _spread(len(everything), _MAX_EXAMPLES)
        examples = _measure(everything[chosen])
        owners = np.repeat(patients, [len(slide) for slide in slides])[chosen]
        trials = [
            (slides[k], examples[owners != patients[k]])
            for k in _spread(len(slides), _MAX_SLIDES)
            if len(slides[k]) and (owners != patients[k]).any()
        ]
        tolerances = least
        if trials:
            gaps = [_typical(_gaps(*trial, least)) for trial in trials]
            tolerances = least * np.maximum(1, _HEADROOM * np.quantile(gaps, _USUAL, axis=0))
            distances = [_typical(_gaps(*trial, tolerances).max(1)) for trial in trials]
            tolerances *= max(1, _HEADROOM * np.quantile(distances, _USUAL))
        tolerances = np.minimum(tolerances, _MAX_WIDENING * least)
        # A patch may straddle two tissues that no training patch did, as at a tumour's edge.
        random = np.random.default_rng(0)
        pairs, share = random.choice(everything, (2, _BLENDS)), random.random((_BLENDS, 1))
        examples = np.vstack([examples, _measure(share * pairs[0] + (1 - share) * pairs[1])])
        return cls(
            tuple(map(tuple, examples.round(3).tolist())), tuple(tolerances.round(3).tolist())
        )

    def compare(self, patches: Texture) -> Likeness | None:
        if not len(patches):
            return None
        gaps = _gaps(_measure(patches), self._examples, np.array(self.tolerances))
        return Likeness(float(_typical(gaps.max(1))), list(TOLERANCES)[_typical(gaps).argmax()])

    @functools.cached_property
    def _examples(self) -> Measures:
        return np.array(self.examples)


def _gaps(patches: Measures, examples: Measures, tolerances: NDArray[np.float64]) -> Measures:
    """From each patch to its nearest example, in tolerances."""
    patches, examples = patches[_spread(len(patches), _MAX_PATCHES)], examples / tolerances
    patches /= tolerances
    return np.asarray(abs(patches - examples[cdist(patches, examples, "chebyshev").argmin(1)]))


def _typical(gaps: NDArray[np.float64]) -> NDArray[np.float64]:
    """The gap that over `_UNLIKE_SHARE` of the patches reach."""
    return np.asarray(np.sort(gaps, axis=0)[-1 - int(len(gaps) * _UNLIKE_SHARE)])


def _spread(count: int, most: int) -> NDArray[np.int64]:
    """Some of `count` indices. Golden steps, since even ones could fall in one column of cells."""
    if count <= most:
        return np.arange(count)
    return np.unique((np.arange(most) * (5**0.5 - 1) / 2 % 1 * count).astype(np.int64))
