"""The one way in."""

import functools
import os

from fastmargin.errors import InputError
from fastmargin.io.slides.base import Slide
from fastmargin.io.slides.channels import ChannelChoice, choose_channel, choose_channels
from fastmargin.io.slides.file import FileSlide
from fastmargin.io.slides.memory import ArraySlide
from fastmargin.io.slides.pixel_size import checked_pixel_size_um
from fastmargin.ops.arrays import Array, library
from fastmargin.ops.images import ChannelOrder


def open_slide(
    source: str | os.PathLike[str] | Array,
    *,
    channels: ChannelChoice | None = None,
    channel_order: ChannelOrder = "rgb",
    pixel_size_um: float | None = None,
) -> Slide:
    """Open an image file, reading only its headers, or wrap a height × width × 3 array.

    `channels` picks a file's red, green and blue by name or 0-based index; `None` or "none"
    leaves a colour black. `channel_order` describes an array. `pixel_size_um` overrides the file's.
    """
    if isinstance(source, str | os.PathLike):
        choose = functools.partial(choose_channels, choice=channels)
        return FileSlide(os.fsdecode(source), choose, channel_order, pixel_size_um)
    try:
        library(source)
    except InputError:
        raise InputError(
            f"the image must be a path or a NumPy, torch or CuPy array, not {type(source).__name__}"
        ) from None
    slide = ArraySlide(source, channel_order)
    if channels is not None:
        raise InputError("channels= is for files; index the array instead: image[..., [r, g, b]]")
    if pixel_size_um is not None:
        slide.pixel_size_um = checked_pixel_size_um(pixel_size_um)
    return slide


def open_channel(
    path: str | os.PathLike[str],
    channel: str | int | None = None,
    *,
    pixel_size_um: float | None = None,
) -> Slide:
    """Open one channel of an image file, by name or 0-based index: bands are rows × width × 1.

    With no `channel`, a grey file gives its only one, and an RGB file all three.
    """
    choose = functools.partial(choose_channel, choice=channel)
    return FileSlide(os.fsdecode(path), choose, "rgb", pixel_size_um)
