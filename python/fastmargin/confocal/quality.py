"""Faults of a field's pixels. Each loses nuclei, and a field of few nuclei reads as benign."""

import numpy as np
from numpy.typing import NDArray

from fastmargin.confocal._imaging import cv2
from fastmargin.confocal.image import Gray

_SAMPLE_UM = 1.5
_BLOCKS = 4  # to a side
_FAULTY_BLOCKS_ALLOWED = 2  # a large lumen or fat cell is as empty as a fault
_SATURATED_SHARE = 0.1
_BLACK_SHARE = 0.75  # a black level set too high hides walls and faint nuclei
_LEAST_SHARPNESS = 0.72  # tissue's is about 1, and falls to this under a blur of about 2 µm
_LEAST_CONTRAST = 5  # in MSER's deltas
_NOISE_ONLY, _LEAST_SIGNAL_TO_NOISE = 2, 4  # white noise alone gives about 1
_FAINTEST = 2  # grey levels
# White noise's variance in the middle and coarse bands, as a share of that in the finest.
_MIDDLE_NOISE, _COARSE_NOISE = 0.0469, 0.0120
_SIGMA_PER_MEDIAN = 1.4826


def pixel_flaw(field: Gray, pixel_um: float, delta: int) -> str | None:
    """The worst, if any. Blocks are judged apart, or a sound half would vouch for the other."""
    fine, middle, coarse = _bands(field, pixel_um)
    noise = _SIGMA_PER_MEDIAN * np.median(np.abs(fine[:, ::7]), axis=1)
    nuclear = middle + coarse
    peak = nuclear.max(1)
    blank = peak < np.maximum(_FAINTEST, _NOISE_ONLY * noise)
    if blank.all():
        return "blank"
    middle_power = np.square(middle).mean(1) - _MIDDLE_NOISE * noise**2
    coarse_power = np.square(coarse).mean(1) - _COARSE_NOISE * noise**2
    is_inverted = (np.square(nuclear) * nuclear).sum() < 0  # dark spots on a bright ground
    faults = {
        "saturated": _share_at_maximum(field) > _SATURATED_SHARE,
        "partly_blank": blank,
        "noisy": ~blank & (peak < _LEAST_SIGNAL_TO_NOISE * noise),
        "out_of_focus": ~blank & (middle_power < _LEAST_SHARPNESS**2 * coarse_power),
        "dim": ~blank & (peak < _LEAST_CONTRAST * delta),
    }
    if np.any(list(faults.values()), axis=0).sum() <= _FAULTY_BLOCKS_ALLOWED:
        is_clipped = np.count_nonzero(field <= _FAINTEST) > _BLACK_SHARE * field.size
        return "inverted" if is_inverted else "clipped_black" if is_clipped else None
    worst = max(faults, key=lambda name: int(faults[name].sum()))
    return "inverted" if is_inverted and worst != "saturated" else worst


def _bands(field: Gray, pixel_um: float) -> list[NDArray[np.float32]]:
    """The detail under 1.5 µm, from there to 3 µm and from there to 6 µm, as a row a block."""
    rows, cols = (max(1, round(side * pixel_um / _SAMPLE_UM / _BLOCKS)) for side in field.shape)
    size = (cols * _BLOCKS, rows * _BLOCKS)
    sampled = cv2.resize(field.astype(np.float32), size, interpolation=cv2.INTER_AREA)
    levels = [sampled, *(cv2.GaussianBlur(sampled, (0, 0), sigma) for sigma in (1, 2, 4))]
    return [_by_block(levels[k] - levels[k + 1]) for k in range(3)]


def _by_block(values: NDArray[np.generic]) -> NDArray[np.float32]:
    rows, cols = (side // _BLOCKS for side in values.shape)
    blocks = values.reshape(_BLOCKS, rows, _BLOCKS, cols).swapaxes(1, 2)
    return np.asarray(blocks.reshape(_BLOCKS**2, -1), np.float32)


def _share_at_maximum(field: Gray) -> NDArray[np.float64]:
    """A detector may clip below 255, so its limit is taken to be the field's own maximum."""
    clipped = field >= int(field.max()) - 1  # lossy compression leaves a ripple
    strips = np.array_split(clipped, _BLOCKS)
    blocks = [block for strip in strips for block in np.array_split(strip, _BLOCKS, axis=1)]
    return np.array([np.count_nonzero(block) / max(1, block.size) for block in blocks])
