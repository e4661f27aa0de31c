"""Which pixels of a field may be a duct's wall."""

import numpy as np
from numpy.typing import NDArray

from fastmargin.confocal._imaging import cv2
from fastmargin.confocal.image import Gray, gray_counts, gray_quantile

# The bits of a wall map. WALL is the paper's threshold. STAINED is a more lenient opinion that
# rests on neither the equalisation nor that threshold, and so shows where they have failed.
WALL, STAINED = np.uint8(1), np.uint8(2)

_CLAHE_CLIP, _CLAHE_TILES = 3.55, (8, 8)  # the defaults of MATLAB's adapthisteq
_DARKEST_SHARE = 0.005
_FAINT = 0.6  # of a wall's least brightness: what is this far above the field's median is stained


def wiener(field: Gray) -> Gray:
    """MATLAB's wiener2: 3 × 3, zero-padded, with the mean local variance taken for the noise."""
    mean = cv2.boxFilter(field, cv2.CV_32F, (3, 3), borderType=cv2.BORDER_CONSTANT)
    variance = cv2.sqrBoxFilter(field, cv2.CV_32F, (3, 3), borderType=cv2.BORDER_CONSTANT)
    variance -= np.square(mean)
    noise = max(cv2.mean(variance)[0], 1e-6)
    # In place: a fresh array costs more than the arithmetic on it.
    smoothing = np.divide(noise, np.maximum(variance, noise, out=variance), out=variance)
    mean -= field
    mean *= smoothing
    mean += field
    return np.asarray(cv2.convertScaleAbs(mean), np.uint8)


def map_walls(
    field: Gray, nuclei: NDArray[np.bool_], threshold: int | None, brightness: float, out: Gray
) -> int:
    """Fill in the field's wall map, and return the threshold: the given one, or else ours."""
    smooth = wiener(field)
    enhanced = np.asarray(cv2.createCLAHE(_CLAHE_CLIP, _CLAHE_TILES).apply(smooth), np.uint8)
    counts = gray_counts(smooth)
    darkest, usual = gray_quantile(counts, _DARKEST_SHARE), gray_quantile(counts, 0.5)
    nuclear = gray_quantile(gray_counts(smooth, nuclei), 0.5) if nuclei.any() else 255
    bright = int(darkest + brightness * (nuclear - darkest))
    if threshold is None:
        threshold = _best_match(enhanced, smooth > bright)
    stained = smooth > min(bright, int(usual + _FAINT * brightness * (nuclear - usual)))
    out[...] = (enhanced > threshold).view(np.uint8) * WALL + stained.view(np.uint8) * STAINED
    return threshold


def _best_match(enhanced: Gray, bright: NDArray[np.bool_]) -> int:
    """The threshold that disagrees with `bright` on the fewest pixels; the middle of a tie."""
    errors = (2 * gray_counts(enhanced, bright) - gray_counts(enhanced)).cumsum()
    best = np.flatnonzero(errors == errors.min())
    return int(best[len(best) // 2])
