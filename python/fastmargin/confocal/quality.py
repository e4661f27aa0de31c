"""Faults of a field's pixels. Most lose nuclei, which reads as benign; noise also adds some."""

import numpy as np
from numpy.typing import NDArray

from fastmargin.confocal._imaging import cv2
from fastmargin.confocal.image import Gray, gray_counts, gray_quantile

Samples = NDArray[np.float32]

_SAMPLE_UM = 1.5
_BLOCKS = 4  # to a side
_FAULTY_BLOCKS_ALLOWED = 2  # a large lumen or fat cell is as empty as a fault
_SATURATED_SHARE = 0.1
# A black level set too high hides walls and faint nuclei, and takes as much from the others.
_BLACK_SHARE, _UNCLIPPED_LEVEL = 0.75, 160
_LEAST_SHARPNESS = 1.23  # a perfect edge's is 1.5, and falls to this under a blur of about 2 µm
_LEAST_CONTRAST = 5  # in MSER's deltas
_NOISE_ONLY, _LEAST_SIGNAL_TO_NOISE = 2, 4  # white noise alone gives about 1
_MOST_SPECKS, _FEWEST_SPECKS = 0.3, 20  # a share of the nuclei found, and a count
_FAINTEST = 2  # grey levels
# White noise in a smoothed slope: its variance, and its covariance with the unsmoothed slope.
# Both are shares of its variance in the finest detail.
_SLOPE_NOISE, _SHARED_SLOPE_NOISE = 0.132, 0.362
_SIGMA_PER_MEDIAN = 1.4826
_GROUND_SHARE, _NUCLEAR_SHARE = 0.25, 0.9  # quantiles, of the field and of its nuclei


def block_flaw(
    field: Gray, centres: NDArray[np.float64], pixel_um: float, delta: int
) -> str | None:
    """The worst, if any. Blocks are judged apart, or a sound half would vouch for the other.

    `centres` has the y and x of each nucleus that was found, from the field's corner.
    """
    rows, cols = (max(1, round(side * pixel_um / _SAMPLE_UM / _BLOCKS)) for side in field.shape)
    size = (cols * _BLOCKS, rows * _BLOCKS)
    sampled = cv2.resize(field.astype(np.float32), size, interpolation=cv2.INTER_AREA)
    smooth, ground = (cv2.GaussianBlur(sampled, (0, 0), sigma) for sigma in (1, 4))
    noise = _SIGMA_PER_MEDIAN * np.median(np.abs(_by_block(sampled - smooth)[:, ::7]), axis=1)
    detail = smooth - ground  # from 1.5 to 6 µm
    spots = _by_block(detail)
    peak = spots.max(1)
    blank = peak < np.maximum(_FAINTEST, _NOISE_ONLY * noise)
    if blank.all():
        return "blank"
    if (np.square(spots) * spots).sum() < 0:
        return "inverted"
    y, x = (centres / field.shape * detail.shape).astype(int).T
    specks = detail[y, x] < _NOISE_ONLY * noise[y // rows * _BLOCKS + x // cols]
    if specks.sum() > max(_MOST_SPECKS * len(specks), _FEWEST_SPECKS):
        return "false_nuclei"
    faults = {
        "partly_blank": blank,
        "noisy": ~blank & (peak < _LEAST_SIGNAL_TO_NOISE * noise),
        "dim": ~blank & (peak < _LEAST_CONTRAST * delta),
        "out_of_focus": ~blank & _is_blurred(np.asarray(sampled), np.asarray(smooth), noise),
    }
    if np.any(list(faults.values()), axis=0).sum() <= _FAULTY_BLOCKS_ALLOWED:
        return None
    return max(faults, key=lambda name: int(faults[name].sum()))


def level_flaws(field: Gray, nuclei: NDArray[np.bool_], found: NDArray[np.bool_]) -> set[str]:
    """Those of the grey levels. `found` has the nuclei and the ducts, where nothing was lost."""
    counts, nuclear = gray_counts(field), gray_counts(field, nuclei)
    kept = nuclear if found is nuclei else gray_counts(field, found)
    level = gray_quantile(nuclear, _NUCLEAR_SHARE)
    bright = slice((gray_quantile(counts, _GROUND_SHARE) + level) // 2 + 1, None)
    is_black = counts[: _FAINTEST + 1].sum() > _BLACK_SHARE * field.size
    flaws = {
        "saturated": (_share_at_maximum(field, found) > _SATURATED_SHARE).sum()
        > _FAULTY_BLOCKS_ALLOWED,
        "clipped_black": is_black and level < _UNCLIPPED_LEVEL,
        "missed_nuclei": nuclear.any() and (counts - kept)[bright].sum() > nuclear[bright].sum(),
    }
    return {name for name, holds in flaws.items() if holds}


def _is_blurred(sampled: Samples, smooth: Samples, noise: Samples) -> NDArray[np.bool_]:
    """Smoothing flattens a sharp edge more than a blurred one, whatever the size of its object.

    Sharpness is the ratio of the slopes before and after, weighted towards the strongest edges.
    """
    (dx, dy), (sx, sy) = (
        [cv2.Sobel(each, cv2.CV_32F, *order, ksize=1) for order in ((1, 0), (0, 1))]
        for each in (sampled, smooth)
    )
    energy, shared = _by_block(sx * sx + sy * sy), _by_block(dx * sx + dy * sy)
    from_noise = 4 * noise**2 * energy.sum(1)  # by Stein's lemma
    before = (shared * energy).sum(1) - _SHARED_SLOPE_NOISE * from_noise
    after = np.square(energy).sum(1) - _SLOPE_NOISE * from_noise
    return np.asarray(before < _LEAST_SHARPNESS * after)


def _by_block(values: NDArray[np.generic]) -> Samples:
    """A row for each block."""
    rows, cols = (side // _BLOCKS for side in values.shape)
    blocks = values.reshape(_BLOCKS, rows, _BLOCKS, cols).swapaxes(1, 2)
    return np.asarray(blocks.reshape(_BLOCKS**2, -1), np.float32)


def _share_at_maximum(field: Gray, found: NDArray[np.bool_]) -> NDArray[np.float64]:
    """A detector may clip below 255, so its limit is taken to be the field's own maximum."""
    clipped = (field >= int(field.max()) - 1) & ~found  # lossy compression leaves a ripple
    strips = np.array_split(clipped, _BLOCKS)
    blocks = [block for strip in strips for block in np.array_split(strip, _BLOCKS, axis=1)]
    return np.array([np.count_nonzero(block) / max(1, block.size) for block in blocks])
