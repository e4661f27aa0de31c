"""The grey levels that become 0 and 1: percentiles of the whole image, over all its channels."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

PERCENTILES = (1, 99.8)
# Of the high level. Stretched further, the noise of blank glass would look like tissue.
_HIGHEST_LOW = 0.75
_CHUNK_VALUES = 2**18  # bincount copies its input as 64-bit integers


def levels_of(bands: Iterable[NDArray[Any]]) -> tuple[float, float]:
    """From a histogram of 8- or 16-bit pixels, interpolated as `numpy.percentile` does."""
    counts = np.zeros(2**16, np.int64)
    for band in bands:
        step = max(1, _CHUNK_VALUES // band[0].size)
        for top in range(0, len(band), step):
            found = np.bincount(band[top : top + step].ravel())
            counts[: len(found)] += found
    below = np.cumsum(counts)
    ranks = np.array(PERCENTILES) / 100 * (below[-1] - 1)
    lower, upper = np.searchsorted(below, [np.floor(ranks), np.ceil(ranks)], side="right")
    low, high = (lower + (upper - lower) * (ranks % 1)).tolist()
    high = max(high, 1.0)
    return min(low, _HIGHEST_LOW * high), high
