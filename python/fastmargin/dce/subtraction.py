"""Subtraction images, standardised and clipped by the statistics of their whole volumes."""

import math
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastmargin.errors import InputError


def standardised(
    phases: Sequence[NDArray[Any]], slices: NDArray[np.int64], clip_percent: float, threads: int
) -> NDArray[np.float32]:
    """Slices × subtractions × rows × columns. A subtraction of one even value is all 0.

    The volumes are subtracted a slice at a time, which stays in the cache.
    """
    before = phases[0]
    images = np.empty((len(slices), len(phases) - 1, *before.shape[1:]), np.float32)
    rank = int(clip_percent / 100 * (before.size - 1))

    def fill(after: NDArray[Any], out: NDArray[np.float32]) -> None:
        lowest, highest, total, squares = _Least(rank), _Least(rank), 0.0, 0.0
        plane, wide = np.empty(before.shape[1:], np.float32), np.empty(before.shape[1:])
        for z in range(len(before)):
            with np.errstate(invalid="ignore", over="ignore"):
                wide[...] = np.subtract(after[z], before[z], out=plane, dtype=np.float32)
            squares += float(np.einsum("yx,yx->", wide, wide))  # starts no BLAS pool
            if not math.isfinite(squares):
                raise InputError("some of its voxels are NaN or infinite")
            total += float(wide.sum())
            out[slices == z] = plane
            lowest.add(plane)
            highest.add(np.negative(plane, out=plane))
        mean = total / before.size
        out.clip(lowest.value(), -highest.value(), out=out)
        out -= mean
        out /= math.sqrt(max(0, squares / before.size - mean**2)) or 1

    with ThreadPoolExecutor(threads) as pool:
        list(pool.map(fill, phases[1:], images.swapaxes(0, 1)))
    return images


class _Least:
    """The value of one rank from 0, among values that come in parts. Few others are held."""

    def __init__(self, rank: int) -> None:
        self._rank, self._bound, self._count = rank, math.inf, 0
        self._parts: list[NDArray[np.float32]] = []

    def add(self, values: NDArray[np.float32]) -> None:
        self._parts.append(values[values < self._bound])
        self._count += len(self._parts[-1])
        if self._count > 2 * self._rank + 1:
            self._bound = self.value()

    def value(self) -> float:
        held = np.partition(np.concatenate(self._parts), self._rank)[: self._rank + 1]
        self._parts, self._count = [held], len(held)
        return float(held[-1])
