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
    """Slices × subtractions × rows × columns. A subtraction of one even value is all 0."""

    def channel(after: NDArray[Any]) -> NDArray[np.float32]:
        volume = np.subtract(after, phases[0], dtype=np.float32, order="C")
        kept = volume[slices]
        mean, deviation = _moments(volume)
        low, high = _ends(volume.ravel(), clip_percent)
        return np.asarray((kept.clip(low, high, out=kept) - mean) / (deviation or 1))

    with ThreadPoolExecutor(threads) as pool:
        return np.stack(list(pool.map(channel, phases[1:])), 1)


def _moments(volume: NDArray[np.float32]) -> tuple[float, float]:
    total = squares = 0.0
    for plane in volume:  # in float64 a slice at a time, which stays in the cache
        values = plane.ravel().astype(np.float64)
        total += float(values.sum())
        squares += float(np.square(values, out=values).sum())
    if not math.isfinite(squares):
        raise InputError("some of its voxels are NaN or infinite")
    mean = total / volume.size
    return mean, math.sqrt(max(0, squares / volume.size - mean**2))


def _ends(values: NDArray[np.float32], percent: float) -> tuple[float, float]:
    """Reorders the values. NumPy selects one rank with SIMD, but two at once without."""
    rank = int(percent / 100 * (len(values) - 1))
    values.partition(rank)
    low = float(values[rank])
    values.partition(len(values) - 1 - rank)
    return low, float(values[-1 - rank])
