"""The patch gather."""

from collections.abc import Sequence
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray

from fastmargin import _core
from fastmargin.errors import InputError
from fastmargin.ops.arrays import Array, Site, whole_number
from fastmargin.ops.images import FULL_WHITE, ChannelOrder, image_size, is_bgr

IMAGENET_MEAN = (0.485, 0.456, 0.406)
IMAGENET_STD = (0.229, 0.224, 0.225)


def gather_patches(
    image: Array,
    boxes: ArrayLike,
    side: int = 224,
    *,
    dtype: Literal["float32", "bfloat16", "float16"] = "float32",
    mean: Sequence[float] = IMAGENET_MEAN,
    std: Sequence[float] = IMAGENET_STD,
    channel_order: ChannelOrder = "rgb",
    white_level: int = FULL_WHITE,
    out: Array | None = None,
    threads: int | None = None,
) -> Array:
    """Crop, resample (antialiased bilinear) and normalise patches: N × side × side × 3.

    `boxes` is on the host, a row of y, x, height, width for each patch. An optional fifth column,
    0 to 7, picks a flip or right-angle rotation. A contiguous `out` replaces `side` and `dtype`,
    and may have a fourth channel, which is set to zero.
    """
    image_size(image)
    table = _box_table(boxes)
    mean, std = _by_channel("mean", mean), _by_channel("std", std)
    with Site(image if out is None else out, threads) as site:
        if out is None:
            if dtype not in ("float32", "bfloat16", "float16"):
                raise InputError(f"dtype must be 'float32', 'bfloat16' or 'float16', not {dtype!r}")
            if whole_number("side", side, least=1) > _core.MAX_PATCH_SIDE:
                raise InputError(f"side must be at most {_core.MAX_PATCH_SIDE}, not {side}")
            out = site.empty((len(table), side, side, 3), dtype)
        _core.gather(
            site.export(image),
            is_bgr(channel_order),
            whole_number("white_level", white_level),
            site.export(table),
            mean,
            std,
            site.export(out),
            site.threads,
            site.stream,
        )
    return out


def resized_rgb(
    image: NDArray[Any],
    size: Sequence[int],
    channel_order: ChannelOrder = "rgb",
    threads: int | None = None,
    white_level: int = FULL_WHITE,
) -> NDArray[np.uint8]:
    """A host image resampled as patches are, to this height and width of 8-bit RGB."""
    out = np.empty((1, *size, 3), np.float32)
    gather_patches(
        image,
        [(0, 0, *image.shape[:2])],
        mean=(-0.5 / 255,) * 3,  # so that the cast below rounds
        std=(1 / 255,) * 3,
        channel_order=channel_order,
        white_level=white_level,
        out=out,
        threads=threads,
    )
    return np.asarray(out[0], np.uint8)


def _by_channel(name: str, values: Sequence[float]) -> list[float]:
    try:
        red, green, blue = map(float, values)
    except (TypeError, ValueError):
        raise InputError(f"{name} must have three values, not {values!r}") from None
    return [red, green, blue]


def _box_table(boxes: ArrayLike) -> NDArray[np.int64]:
    try:
        given = np.asarray(boxes)
    except (TypeError, ValueError) as error:
        raise InputError(f"boxes must be N × 4 or N × 5 integers on the host: {error}") from None
    if given.size == 0:
        return np.zeros((0, 5), np.int64)
    if given.ndim != 2 or given.shape[1] not in (4, 5) or given.dtype.kind not in "iu":
        raise InputError(f"boxes must be N × 4 or N × 5 integers, not {given.shape} {given.dtype}")
    table = np.zeros((len(given), 5), np.int64)
    table[:, : given.shape[1]] = given
    return table
