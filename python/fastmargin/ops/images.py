"""What the kernels accept as an image."""

from typing import Literal, TypeAlias

import numpy as np

from fastmargin import _core
from fastmargin.errors import InputError
from fastmargin.ops.arrays import Array, Site, dtype_name, library

ChannelOrder: TypeAlias = Literal["rgb", "bgr"]

FULL_WHITE = 65535


def image_size(image: Array) -> tuple[int, int]:
    """The height and width of a valid image."""
    library(image)
    shape = tuple(image.shape)
    if len(shape) != 3 or shape[2] != 3:
        hint = ""
        if len(shape) == 3 and shape[0] == 3:
            hint = "; its channels seem to come first, so move that axis to the end"
        elif len(shape) == 3 and shape[2] == 4:
            hint = "; if the fourth channel is unused, pass image[..., :3]"
        raise InputError(f"the image must have shape (height, width, 3), not {shape}{hint}")
    if dtype_name(image) not in ("uint8", "uint16"):
        raise InputError(f"the image must be uint8 or uint16, not {dtype_name(image)}")
    if type(image) is not np.ndarray and isinstance(image, np.ma.MaskedArray):
        raise InputError("the image is a masked array; pass image.filled(0) to hide masked pixels")
    return shape[0], shape[1]


def is_bgr(channel_order: str) -> bool:
    if (order := str(channel_order).lower()) not in ("rgb", "bgr"):
        raise InputError(f"channel_order must be 'rgb' or 'bgr', not {channel_order!r}")
    return order == "bgr"


def copy_image(
    image: Array, out: Array, *, channel_order: ChannelOrder = "rgb", threads: int | None = None
) -> None:
    """Copy a host image into `out`, as packed RGB rows."""
    with Site(out, threads) as site:
        _core.copy_image(site.export(image), is_bgr(channel_order), site.export(out), site.threads)
