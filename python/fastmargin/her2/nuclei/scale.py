"""An image at the magnification that a model was trained at."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from fastmargin.errors import InputError
from fastmargin.her2.nuclei.tiles import Span, strips

ALIKE = 1.25  # pixel sizes within this ratio are one magnification
_MOST_ZOOM = 4.2  # past it, a nucleus is a few pixels
_USUAL_UM = 0.15, 0.6  # scans at 40× and 20×
_BAND_ROWS = 64


def zoom_for(name: str, image_um: float | None, model_um: float | None, *, is_ours: bool) -> float:
    """By how much to enlarge the image. A model that is not ours runs as its package runs it."""
    if image_um is None:
        return 1.0
    if model_um is None:
        if is_ours or not _USUAL_UM[0] <= image_um <= _USUAL_UM[1]:
            raise InputError(
                f"{name}: its pixels are {image_um:g} µm, and the model does not say which size it "
                "suits; pass that of its training images as --model-pixel-um (model_pixel_um=)"
            )
        return 1.0
    if (zoom := image_um / model_um) > _MOST_ZOOM:
        raise InputError(
            f"{name}: pixels of {image_um:g} µm are too coarse for a model of {model_um:g} µm"
        )
    return 1.0 if 1 / ALIKE <= zoom <= ALIKE else zoom


def zoomed_size(size: tuple[int, int], zoom: float) -> tuple[int, int]:
    return round(size[0] * zoom), round(size[1] * zoom)


def zoomed(
    bands: Iterator[NDArray[Any]], size: tuple[int, int], zoom: float
) -> Iterator[NDArray[Any]]:
    """Antialiased bilinear resampling, band by band and with no seam."""
    down, across = (
        _weights(old, new, zoom) for old, new in zip(size, zoomed_size(size, zoom), strict=True)
    )
    parts = [down[top : top + _BAND_ROWS] for top in range(0, down.shape[0], _BAND_ROWS)]
    limits = [(int(part.indices.min()), int(part.indices.max()) + 1) for part in parts]
    spans = [Span(first, first, last, last) for first, last in limits]
    for part, span, strip in zip(parts, spans, strips(bands, spans), strict=True):
        rows = part[:, span.first : span.last] @ strip.reshape(len(strip), -1)
        columns = rows.reshape(-1, size[1], 3).swapaxes(0, 1).reshape(size[1], -1)
        whole = (across @ columns).reshape(across.shape[0], -1, 3).swapaxes(0, 1)
        yield (whole + 0.5).astype(strip.dtype, order="C")


def _weights(old: int, new: int, zoom: float) -> Any:
    """New × old."""
    reach, centres = max(1, 1 / zoom), (np.arange(new)[:, None] + 0.5) / zoom - 0.5
    taps = np.floor(centres - reach).astype(int) + np.arange(1, math.ceil(2 * reach) + 1)
    weights = np.maximum(0, 1 - np.abs(taps - centres) / reach).astype(np.float32)
    weights /= weights.sum(1, keepdims=True)
    places = np.arange(new).repeat(taps.shape[1]), taps.clip(0, old - 1).ravel()
    return sparse.csr_array((weights.ravel(), places), (new, old))
