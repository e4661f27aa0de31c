"""The noise floor, measured on a fixed sample of A-scans, so that slabs all share it."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from fastmargin.oct.scans import Scan, spread
from fastmargin.ops.arrays import to_numpy

ROWS, PATCHES, PATCH, BLOCK = 8, 4, 16, 8  # B-scans; patches in each; their A-scans and depths
FLAT_UM = 200  # in air; the least stretch that can show a level to be flat
FLAT_PER_UM = 3.6e-4  # the logarithm's fall, in air, through tissue of 0.25 per mm
SURE = 4  # standard errors
SURFACE = 16  # 12 dB; layers of tissue differ by less

Floats = NDArray[np.float64]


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
    tissue, however dark. A constant that pads or clips the scan counts only for want of either.
    """
    patches, size, depth = sample.shape
    blocks = sample[..., : depth // BLOCK * BLOCK].reshape(patches, size, depth // BLOCK, BLOCK)
    least = np.fmin.reduce(blocks, axis=None, initial=np.inf)
    darkest = blocks == least
    blank = _by_block(darkest) == BLOCK
    beside = np.pad(blank, [(0, 0), (0, 0), (1, 1)], constant_values=True)
    padding = darkest & (blank | beside[..., :-2] | beside[..., 2:])[..., None]
    logs = np.log(_profile(blocks, np.isfinite(blocks) & ~padding))
    fallback = max(float(least), 0.0) if blank.any() and np.isfinite(least) else 0.0
    if len(logs) < 3:
        return fallback

    # A block's standard error. Second differences are blind to the slope.
    scatter = max(float(np.median(np.abs(np.diff(logs, 2)))) / 1.65, 1e-4)
    span, limit = max(2, round(FLAT_UM / air_um / BLOCK)), FLAT_PER_UM * air_um * BLOCK
    levels = np.exp([*_flat(logs, scatter, span, limit), *_air(logs, scatter, span, limit)])
    # The noise itself falls by a few decibels towards the end of a spectrometer's range.
    if len(levels) == 0 or levels.min() > 3 * np.exp(logs.min() + scatter):
        return fallback
    return float(np.median(levels[levels <= 1.6 * levels.min()]))


def _flat(logs: Floats, scatter: float, span: int, limit: float) -> Floats:
    """The levels of stretches that are flat, and not by chance. Few A-scans need a longer one."""
    length = max(span, round((30 * (scatter / limit) ** 2) ** (1 / 3)))
    length = max(2, min(length, len(logs) // 2))
    stretches = sliding_window_view(logs, length)
    levels, (slopes, error) = stretches.mean(axis=1), _slopes(stretches, scatter)
    flat = np.abs(slopes) < max(limit, 2 * error)
    # A decay with a step up in it has no slope either.
    flat &= stretches.std(axis=1) < 1.5 * scatter + limit * length / 3
    peak = min(int(logs.argmax()), len(logs) - length)
    if _slopes(logs[peak:], scatter)[0] < -limit:  # the decay must be seen to have stopped
        fall, distance = logs.max() - levels, np.abs(np.arange(len(levels)) + length / 2 - peak)
        flat &= (fall > 1) & (slopes + fall / np.maximum(distance, 1) > SURE * error)
    return np.asarray(levels[flat])


def _air(logs: Floats, scatter: float, span: int, limit: float) -> list[float]:
    """The levels just above each jump, unless they decay as a layer above a brighter one does."""
    levels = []
    jumps = logs[2:] - logs[:-2] > max(np.log(2), 1.5 * SURE * scatter)
    for last in np.flatnonzero(jumps & ~np.append(False, jumps[:-1])):
        if logs[last:].max() - logs[last] < np.log(SURFACE):
            above = logs[np.flatnonzero(np.append(True, jumps[:last]))[-1] : last + 1]
            if len(above) < 2:  # it may be part air and part tissue
                continue
            slope, error = _slopes(above, scatter)
            if slope < -max(limit, 2 * error):
                continue
        near = logs[max(0, last + 1 - span) : last + 2]
        near = near[near <= near.min() + 0.2 + SURE * scatter]  # not glass or the zero delay
        levels += [float(np.median(near))] * len(near)
    return levels


def _slopes(stretches: Floats, scatter: float) -> tuple[Floats, float]:
    """Least-squares slopes along the last axis, and their standard error."""
    offsets = np.arange(stretches.shape[-1]) - (stretches.shape[-1] - 1) / 2
    squares = float(np.sum(offsets**2))
    return (stretches * offsets).sum(axis=-1) / squares, scatter / squares**0.5


def _profile(blocks: NDArray[np.float32], known: NDArray[np.bool_]) -> Floats:
    """The median over patches of each block's mean, without the depths that are empty."""
    patches, size, depths, _ = blocks.shape
    if patches == 0:
        return np.empty(0)
    sums = np.where(known, blocks, 0).sum(axis=1).sum(axis=2, dtype=float)
    counts = _by_block(known).sum(axis=1)
    usable = (2 * counts > size * BLOCK) & (sums > 0)
    means = np.sort(np.where(usable, sums / np.maximum(counts, 1), np.inf), axis=0)
    middle = means[usable.sum(axis=0) // 2, np.arange(depths)]
    return np.asarray(middle[np.isfinite(middle)])


def _by_block(flags: NDArray[np.bool_]) -> NDArray[np.uint8]:
    """How many of each block's eight are set, counted a word at a time."""
    words = np.ascontiguousarray(flags).view(np.uint64)[..., 0]
    return np.asarray(words * np.uint64(0x0101010101010101) >> np.uint64(56), np.uint8)
