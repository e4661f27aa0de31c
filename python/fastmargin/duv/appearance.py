"""What a model's training patches looked like, and whether a slide's are like them.

It rests on exact integer sums of pixels, so no engine or precision changes the answer.
"""

import functools
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy.spatial import KDTree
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
_LEAST = np.array(list(TOLERANCES.values()))
_MAX_EXAMPLES, _BLENDS = 384, 128
_MAX_SLIDES, _MAX_PATCHES = 512, 64  # that set the tolerances, and of each
_UNLIKE_SHARE = 1 / 3  # of a slide's patches
_UNLIKE_PATCH = 1.5  # tolerances; one patch varies more than a slide does
_STRAY, _MOST_STRAYS = 3, 0.1  # times the median distance; the share of a cohort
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
    measure: str  # in which it differs most, or its unlike patches do
    unlike_patches: tuple[int, ...] = field(repr=False)  # indices into Result.patches


@dataclass(frozen=True)
class Appearance:
    examples: tuple[tuple[float, ...], ...]  # the measures of some training patches, and blends
    tolerances: tuple[float, ...]

    @classmethod
    def of(cls, textures: Sequence[Texture], patients: Sequence[int]) -> Self:
        """Wide enough that each patient's slides would pass for the other patients'."""
        tolerances = _LEAST
        if trials := _trials(textures, patients, _spread(len(textures), _MAX_SLIDES)).values():
            gaps = [_typical(_gaps(*trial, _LEAST)) for trial in trials]
            tolerances = _LEAST * np.maximum(1, _HEADROOM * np.quantile(gaps, _USUAL, axis=0))
            distances = [_typical(_gaps(*trial, tolerances).max(1)) for trial in trials]
            tolerances *= max(1, _HEADROOM * np.quantile(distances, _USUAL))
        tolerances = np.minimum(tolerances, _MAX_WIDENING * _LEAST)

        # A patch may straddle two tissues that no training patch did, as at a tumour's edge.
        everything, random = np.concatenate(textures), np.random.default_rng(0)
        pairs, share = random.choice(everything, (2, _BLENDS)), random.random((_BLENDS, 1))
        blends = share * pairs[0] + (1 - share) * pairs[1]
        examples = _measure(
            np.vstack([everything[_spread(len(everything), _MAX_EXAMPLES)], blends])
        )
        return cls(
            tuple(map(tuple, examples.round(3).tolist())), tuple(tolerances.round(3).tolist())
        )

    def compare(self, patches: Texture) -> Likeness | None:
        if not len(patches):
            return None
        measures = _measure(patches) / self.tolerances
        distances, nearest = self._index.query(measures, p=np.inf)
        gaps, distance = abs(measures - self._index.data[nearest]), float(_typical(distances))
        (unlike,) = np.nonzero(distances > _UNLIKE_PATCH)
        blamed = _typical(gaps[unlike] if distance <= 1 and len(unlike) else gaps).argmax()
        return Likeness(distance, list(TOLERANCES)[blamed], tuple(unlike.tolist()))

    @functools.cached_property
    def _index(self) -> KDTree:
        return KDTree(np.divide(self.examples, self.tolerances))


def strays(textures: Sequence[Texture], patients: Sequence[int]) -> list[int]:
    """The few slides far from all other patients'. As examples they would excuse a fault."""
    trials = _trials(textures, patients, np.arange(len(textures)))
    distances = {k: float(_typical(_gaps(*trial, _LEAST).max(1))) for k, trial in trials.items()}
    if not distances:
        return []
    limit = max(_UNLIKE_PATCH, _STRAY * float(np.median(list(distances.values()))))
    far = sorted((k for k in distances if distances[k] > limit), key=lambda k: -distances[k])
    return far[: int(_MOST_STRAYS * len(textures))]


def _trials(
    textures: Sequence[Texture], patients: Sequence[int], slides: NDArray[np.int64]
) -> dict[int, tuple[Measures, Measures]]:
    """For each of these slides, some of its patches and the other patients' examples."""
    everything = np.concatenate(textures)
    chosen = _spread(len(everything), _MAX_EXAMPLES)
    examples = _measure(everything[chosen])
    owners = np.repeat(patients, [len(texture) for texture in textures])[chosen]
    return {
        k: (_measure(textures[k][_spread(len(textures[k]), _MAX_PATCHES)]), others)
        for k in slides.tolist()
        if len(textures[k]) and len(others := examples[owners != patients[k]])
    }


def _gaps(patches: Measures, examples: Measures, tolerances: NDArray[np.float64]) -> Measures:
    """From each patch to its nearest example, in tolerances."""
    patches, examples = patches / tolerances, examples / tolerances
    return np.asarray(abs(patches - examples[cdist(patches, examples, "chebyshev").argmin(1)]))


def _typical(gaps: NDArray[np.float64]) -> NDArray[np.float64]:
    """The gap that over `_UNLIKE_SHARE` of the patches reach."""
    return np.asarray(np.sort(gaps, axis=0)[-1 - int(len(gaps) * _UNLIKE_SHARE)])


def _spread(count: int, most: int) -> NDArray[np.int64]:
    """Some of `count` indices. Golden steps, since even ones could fall in one column of cells."""
    if count <= most:
        return np.arange(count)
    return np.unique((np.arange(most) * (5**0.5 - 1) / 2 % 1 * count).astype(np.int64))
