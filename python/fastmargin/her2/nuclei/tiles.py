"""Tiles whose outputs, put together, are those of the whole image in one pass.

A tile starts on the network's stride, and either ends where the image does or has a halo there that
covers the network's reach. Like the stardist package, we mirror the image's last rows and columns
up to a multiple of the stride.
"""

import contextlib
import itertools
import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from fastmargin.errors import InputError
from fastmargin.io.slides import Slide, open_slide
from fastmargin.io.slides.channels import ChannelChoice
from fastmargin.networks.stardist import Architecture
from fastmargin.ops.arrays import Array, to_numpy
from fastmargin.ops.images import ChannelOrder

ImageSource: TypeAlias = str | os.PathLike[str] | Array | Slide

_BAND_ROWS = 256


@dataclass(frozen=True)
class Span:
    """Along one axis: a tile reads from `first` to `last`, and answers for `start` to `stop`."""

    first: int
    start: int
    stop: int
    last: int

    @property
    def margins(self) -> tuple[int, int]:
        return self.start - self.first, self.last - self.stop


def plan_tiles(
    size: tuple[int, int], architecture: Architecture, tile_px: int, workers: int
) -> tuple[list[Span], list[Span]]:
    """Rows and columns. A small image is cut further, while that gives idle workers a share."""
    stride, halo = architecture.stride, architecture.halo
    steps = [-(-length // stride) for length in size]
    counts = [-(-each // max(1, tile_px // stride)) for each in steps]
    while counts[0] * counts[1] < workers:
        axis = int(size[1] / counts[1] > size[0] / counts[0])
        if size[axis] / (counts[axis] + 1) < 2 * halo:
            break
        counts[axis] += 1

    def spans(total: int, count: int) -> list[Span]:
        edges = [total * index // count * stride for index in range(count + 1)]
        return [
            Span(max(0, start - halo), start, stop, min(edges[-1], stop + halo))
            for start, stop in itertools.pairwise(edges)
        ]

    return spans(steps[0], counts[0]), spans(steps[1], counts[1])


def opened(
    image: ImageSource,
    pixel_size_um: float | None = None,
    channels: ChannelChoice | None = None,
    channel_order: ChannelOrder = "rgb",
) -> contextlib.AbstractContextManager[Slide]:
    """A slide that was open already stays so."""
    if not isinstance(image, Slide):
        return open_slide(
            image, pixel_size_um=pixel_size_um, channels=channels, channel_order=channel_order
        )
    if pixel_size_um is not None or channels is not None or channel_order != "rgb":
        raise InputError("for an open slide, give its pixel size and channels to open_slide")
    return contextlib.nullcontext(image)


def rgb_bands(slide: Slide, threads: int) -> Iterator[NDArray[Any]]:
    for band in slide.bands([*range(0, slide.height, _BAND_ROWS), slide.height], threads):
        pixels = to_numpy(band.pixels)
        yield pixels[..., ::-1] if slide.channel_order == "bgr" else pixels


def strips(bands: Iterator[NDArray[Any]], rows: Sequence[Span]) -> Iterator[NDArray[Any]]:
    """The image's rows for each span. No others are held."""
    held: list[NDArray[Any]] = []
    top = bottom = 0
    for row in rows:
        while bottom < row.last and (band := next(bands, None)) is not None:
            held.append(band)
            bottom += len(band)
        while top + len(held[0]) <= row.first:
            top += len(held.pop(0))
        joined = np.concatenate(held) if len(held) > 1 else held[0]
        yield joined[row.first - top : row.last - top]
    next(bands, None)  # the reader makes its last checks


def tile_of(strip: NDArray[Any], row: Span, column: Span) -> NDArray[Any]:
    tile = strip[:, column.first : column.last]
    short = row.last - row.first - tile.shape[0], column.last - column.first - tile.shape[1]
    return np.pad(tile, [(0, short[0]), (0, short[1]), (0, 0)], "reflect") if any(short) else tile
