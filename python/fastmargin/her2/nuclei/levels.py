"""A first pass over an image: the grey levels that become 0 and 1, and whether it is H&E."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastmargin.her2.tiles import is_stained

PERCENTILES = (1, 99.8)
# Of the high level. Stretched further, the noise of blank glass would look like tissue.
_HIGHEST_LOW = 0.75
_BLOCK_PX, _STEP_PX = 64, 4  # a block is judged by every so-manyth pixel
_EVEN = 0.08  # of a block's brightest green: one that varies by no more is blank


class Survey(NamedTuple):
    levels: tuple[float, float]
    stained: (
        float  # of the blocks that are not blank, in H&E's colours; with none, 1, or 0 if black
    )


def survey(bands: Iterable[NDArray[Any]]) -> Survey:
    """Of 8- or 16-bit pixels. The percentiles are interpolated as `numpy.percentile` does.

    Black blocks do not count. Where most others are blank, the low level comes from the rest, so
    that a biopsy's nuclei do not depend on the glass around it.
    """
    counts = np.zeros((2, 2**16), np.int64)  # in the blocks with detail, and in the blank ones
    stained = sampled = 0
    for band in bands:
        for top in range(0, len(band), _BLOCK_PX):
            strip = band[top : top + _BLOCK_PX]
            sample = np.moveaxis(strip[::_STEP_PX, ::_STEP_PX], 2, 0).astype(np.float32, order="C")
            starts = np.arange(0, sample.shape[2], _BLOCK_PX // _STEP_PX)
            most = np.maximum.reduceat(sample[1].max(0), starts)
            least = np.minimum.reduceat(sample[1].min(0), starts)
            blank = (most - least <= _EVEN * most).repeat(_BLOCK_PX)[: strip.shape[1]]
            for own, total in zip((~blank, blank), counts, strict=True):
                found = np.bincount((strip if own.all() else strip.compress(own, 1)).ravel())
                total[: len(found)] += found
            flags = is_stained(sample, float(sample.max()))[:, ~blank[::_STEP_PX]]
            stained, sampled = stained + int(flags.sum()), sampled + flags.size
    counts[1, 0] = 0
    if not counts.any():
        return Survey((0.0, 1.0), 0.0)
    (detail, blank_count), whole = counts.sum(1), counts.sum(0)
    low = _percentile(counts[0] if 0 < detail < blank_count else whole, PERCENTILES[0])
    high = max(_percentile(whole, PERCENTILES[1]), 1.0)
    return Survey((min(low, _HIGHEST_LOW * high), high), stained / sampled if sampled else 1.0)


def _percentile(counts: NDArray[np.int64], percent: float) -> float:
    below = np.cumsum(counts)
    rank = percent / 100 * (below[-1] - 1)
    lower, upper = np.searchsorted(below, [np.floor(rank), np.ceil(rank)], side="right")
    return float(lower + (upper - lower) * (rank % 1))
