"""The noise floor, measured on a fixed sample of A-scans, so that slabs all share it."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastmargin.errors import InputError
from fastmargin.oct.scans import Scan
from fastmargin.ops.arrays import library, to_numpy

ROWS, PATCHES, PATCH, BLOCK = 8, 4, 16, 8  # B-scans; patches in each; their A-scans and depths
FLAT_UM = 200  # in air; over this, tissue of 0.3 per mm dims by more than FLAT
FLAT = 1.08


def sample_a_scans(scan: Scan) -> NDArray[np.float32]:
    """Linear intensities, patches × A-scans × z, from places that have data."""
    height, width, depth = scan.shape
    size = min(PATCH, width)
    patches = [np.empty((0, size, depth), np.float32)]
    for y in _spread(height, ROWS):
        row = scan.read(slice(y, y + 1))[0, : width // size * size]
        if library(row).__name__ == "torch":
            row = row.float()  # NumPy has no bfloat16
        groups = to_numpy(row).reshape(-1, size, depth)
        filled = np.flatnonzero(np.isfinite(groups[:, size // 2, ::BLOCK]).any(axis=1))
        patches.append(groups[filled[_spread(len(filled), PATCHES)]])
    with np.errstate(over="ignore"):
        values = np.concatenate(patches, dtype=np.float32, casting="unsafe")
        if scan.decibels:
            return np.exp(values * np.float32(math.log(10) / 10))
    if np.count_nonzero(values < 0) > 0.01 * values.size:
        raise InputError(
            "the volume has negative values, which a linear intensity cannot be; "
            'if it is in decibels, pass scale="db" (--scale db)'
        )
    return values


def noise_floor(sample: NDArray[np.float32], air_um: float) -> float:
    """The mean intensity where there is no signal, or 0 if the scan shows no such place.

    That is the darkest level that stays flat, or ends at a surface. One that is still falling is
    tissue, however dark.
    """
    profile = _profile(sample)
    span = min(max(1, round(FLAT_UM / air_um / BLOCK)), len(profile) // 2)
    if span == 0:
        return 0.0
    here, later = profile[:-span], profile[span:]
    flat = (later < FLAT * here) & (here < FLAT * later)
    jumps = np.append(profile[2:] > 2 * profile[:-2], [False] * 2)
    under_jump = np.lib.stride_tricks.sliding_window_view(jumps[:-1], span).any(axis=1)
    levels = here[flat | under_jump]
    # The noise itself falls by a few decibels towards the end of a spectrometer's range.
    if len(levels) == 0 or levels.min() > 3 * profile.min():
        return 0.0
    return float(np.median(levels[levels <= 1.6 * levels.min()]))


def _profile(sample: NDArray[np.float32]) -> NDArray[Any]:
    """The median over patches of each block's mean, without the depths that are empty."""
    patches, size, depth = sample.shape
    if patches == 0:
        return np.empty(0)
    known = np.isfinite(sample)
    edges = np.arange(0, depth // BLOCK * BLOCK, BLOCK)
    sums = np.add.reduceat(np.where(known, sample, 0).sum(axis=1), edges, axis=1, dtype=float)
    counts = np.add.reduceat(known.sum(axis=1, dtype=np.int32), edges, axis=1)
    usable = (2 * counts > size * BLOCK) & (sums > 0)
    means = np.sort(np.where(usable, sums / np.maximum(counts, 1), np.inf), axis=0)
    middle = means[usable.sum(axis=0) // 2, np.arange(len(edges))]
    return np.asarray(middle[np.isfinite(middle)])


def _spread(length: int, count: int) -> NDArray[np.intp]:
    """The middles of up to `count` equal parts."""
    count = min(count, length)
    return (2 * np.arange(count) + 1) * length // max(1, 2 * count)
