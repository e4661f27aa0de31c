"""Polygons that the network proposes, and those of them that survive."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastmargin.her2.nuclei.settings import MAX_RAY_PX
from fastmargin.ops.suppression import KEPT, UNDECIDED, suppress_polygons


class Candidates(NamedTuple):
    pixels: NDArray[np.float32]  # N × 2: the column and row where the rays start
    rays: NDArray[np.float32]
    probability: NDArray[np.float32]

    def take(self, rows: NDArray[Any]) -> "Candidates":
        return Candidates(self.pixels[rows], self.rays[rows], self.probability[rows])


def ranked(parts: Sequence[Candidates]) -> Candidates:
    """The most probable first, and equals from the top left, however the image was tiled."""
    joined = Candidates(*(np.concatenate(arrays) for arrays in zip(*parts, strict=True)))
    return joined.take(np.lexsort((*joined.pixels.T, -joined.probability)))


class Survivors:
    """Suppression over a whole image, holding only the candidates that later rows could affect."""

    def __init__(self, overlap: float) -> None:
        self._overlap = overlap
        self._kept: list[Candidates] = []
        self._undecided: list[Candidates] = []

    def add(self, parts: Sequence[Candidates], next_row: float = math.inf) -> None:
        """Those still to come start at `next_row` or below it."""
        found = ranked([*self._undecided, *parts])
        reach = next_row - MAX_RAY_PX - 1
        fates = suppress_polygons(found.pixels, found.rays, self._overlap, open_from_y=reach)
        self._kept.append(found.take(fates == KEPT))
        self._undecided = [found.take(fates == UNDECIDED)]

    def kept(self) -> Candidates:
        return ranked(self._kept)
