"""The noise floor, measured on a fixed sample of A-scans, so that slabs all share it."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastmargin.oct.scans import Scan, spread
from fastmargin.ops.arrays import to_numpy

ROWS, PATCHES, PATCH, BLOCK = 8, 4, 16, 8  # B-scans; patches in each; their A-scans and depths
FLAT_UM = 200  # in air; over this, tissue of 0.3 per mm dims by more than FLAT
FLAT = 1.08


def sample_a_scans(scan: Scan) -> NDArray[np.float32]:
    """Linear intensities, patches × A-scans × z, from places that have data."""
    height, width, depth = scan.shape
    size = min(PATCH, width)
    patches = []
    for y in spread(height, ROWS):
        groups = scan.b_scan(y)[: width // size * size].reshape(-1, size, depth)
        # Only what is used leaves a GPU.
        filled = np.flatnonzero(np.isfinite(to_numpy(groups[:, size // 2, ::BLOCK])).any(axis=1))
        patches.append(to_numpy(groups[filled[spread(len(filled), PATCHES)].tolist()]))
    return scan.linear(np.concatenate(patches))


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
    if patches == 0 or depth < BLOCK:
        return np.empty(0)
    known = np.isfinite(sample)
    edges = np.arange(0, depth // BLOCK * BLOCK, BLOCK)
    sums = np.add.reduceat(np.where(known, sample, 0).sum(axis=1), edges, axis=1, dtype=float)
    counts = np.add.reduceat(known.sum(axis=1, dtype=np.int32), edges, axis=1)
    usable = (2 * counts > size * BLOCK) & (sums > 0)
    means = np.sort(np.where(usable, sums / np.maximum(counts, 1), np.inf), axis=0)
    middle = means[usable.sum(axis=0) // 2, np.arange(len(edges))]
    return np.asarray(middle[np.isfinite(middle)])
