"""What each format's reader says about an open file."""

from collections.abc import Callable, Generator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from fastmargin.errors import InputError
from fastmargin.io.failures import damaged
from fastmargin.io.slides.base import Threads

MAX_SIDE = 500_000
MAX_PIXELS = 50_000_000_000

RGB = ("red", "green", "blue")
GREY = ("grey",)

Pixels: TypeAlias = NDArray[Any]  # rows × columns × channels
Picks: TypeAlias = tuple[int | None, ...]  # the stored channel for each output one; None is black
Rows: TypeAlias = Generator[Pixels, None, None]
ReadRows: TypeAlias = Callable[[Picks, Sequence[int], Threads], Rows]


class Tile(NamedTuple):
    """Where a tile or strip lies in the image and in the file. It may overhang the image."""

    y: int
    x: int
    height: int
    width: int
    channels: range
    offset: int
    byte_count: int
    number: int = 0  # among the file's own tiles


@dataclass(frozen=True)
class Raster:
    """An image as it is stored, before its channels are chosen and it is turned upright.

    `rows(picks, edges, threads)` yields the pixels from top to bottom, cut only at `edges`.
    """

    height: int
    width: int
    dtype: np.dtype[Any]
    channels: tuple[str, ...]
    rows: ReadRows
    alpha: int | None = None  # the channel of opacity, where the colours are not yet scaled by it
    orientation: int = 1  # as in EXIF
    pixel_size_um: float | None = None
    is_jpeg: bool = False
    uncompressed: Sequence[Tile] = ()  # its pixels, where zeros in the file read as black

    def __post_init__(self) -> None:
        check_size(self.height, self.width)
        if self.dtype not in (np.uint8, np.uint16):
            raise InputError(
                f"unsupported sample type {self.dtype}; export it as unsigned 8-bit or 16-bit"
            )


def check_size(height: int, width: int) -> None:
    if min(height, width) < 1:
        raise damaged(f"the header gives {width} × {height} pixels")
    if max(height, width) > MAX_SIDE or height * width > MAX_PIXELS:
        raise InputError(
            f"{width:,} × {height:,} pixels is over the size limit of {MAX_SIDE:,} a side "
            f"and {MAX_PIXELS:,} in all"
        )


def several_images(what: str) -> InputError:
    return InputError(f"the file holds {what}; export the one to classify as a file of its own")
