"""The foreground scan."""

import functools
from dataclasses import dataclass
from typing import Literal, Self

import numpy as np
from numpy.typing import NDArray

from fastmargin import _core
from fastmargin.ops.arrays import Array, Site, whole_number
from fastmargin.ops.grid import grid_shape
from fastmargin.ops.images import FULL_WHITE, ChannelOrder, image_size, is_bgr


@dataclass(frozen=True, eq=False)
class Scan:
    """Exact int64 totals over an image, which may be added a window at a time."""

    size: tuple[int, int]
    patch_size: int
    threshold: int
    white_level: int
    counts: Array  # rows × cols: pixels whose gray exceeds the threshold
    sums: Array | None  # side × side × 3: R, G and B under each pixel of the overview
    # Of uint16 samples: how many lie between a quarter of white and white, and how many past it.
    levels: Array
    # rows × cols × the sums of kernels/texture. With it, every window must be whole cells.
    texture: Array | None
    texture_step_px: float

    @classmethod
    def blank(
        cls,
        size: tuple[int, int],
        like: Array,
        *,
        patch_size: int = 400,
        threshold: int = 5,
        overview_side: int | None = 224,
        white_level: int = FULL_WHITE,
        texture_step_px: float = 0,
    ) -> Self:
        """Zero totals, of the kind and on the device of the array `like`."""
        with Site(like) as site:
            shape, sums = grid_shape(size, patch_size), None
            if overview_side is not None:
                side = whole_number("overview_side", overview_side, least=1)
                sums = site.zeros((side, side, 3), "int64")
            return cls(
                size=size,
                patch_size=patch_size,
                threshold=whole_number("threshold", threshold),
                white_level=whole_number("white_level", white_level),
                counts=site.zeros(shape, "int64"),
                sums=sums,
                levels=site.zeros((2,), "int64"),
                texture=site.zeros((*shape, _core.TEXTURE_SUMS), "int64")
                if texture_step_px
                else None,
                texture_step_px=texture_step_px,
            )

    def add(
        self,
        window: Array,
        *,
        x: int = 0,
        y: int = 0,
        channel_order: ChannelOrder = "rgb",
        sign: Literal[1, -1] = 1,
        threads: int | None = None,
    ) -> None:
        """Add the window whose top left pixel is at (x, y). One call at a time.

        A `sign` of -1 takes it back out.
        """
        image_size(window)
        with Site(self.counts, threads) as site:
            source = (
                site.export(window),
                is_bgr(channel_order),
                self.white_level,
                (whole_number("y", y), whole_number("x", x)),
                self.size,
                self.patch_size,
                self.threshold,
            )
            if self.texture is not None:
                _core.texture(
                    *source,
                    self.texture_step_px,
                    site.export(self.texture),
                    sign,
                    site.threads,
                    site.stream,
                )
            _core.scan(
                *source,
                site.export(self.counts),
                site.export(self.sums),
                site.export(self.levels),
                sign,
                site.threads,
                site.stream,
            )

    def fraction(self) -> Array:
        """The share of each cell that is foreground: rows × cols, float64."""
        return _means(self.counts, self.size)

    def overview(self) -> Array:
        """Box means of the image, 0 to 255: side × side × 3, float64."""
        return _means(self.sums, self.size)


def _means(totals: Array, size: tuple[int, int]) -> Array:
    areas = _lengths(size[0], totals.shape[0])[:, None] * _lengths(size[1], totals.shape[1])
    if totals.ndim == 3:
        areas = areas[..., None]
    if isinstance(totals, np.ndarray):
        return totals / areas
    with Site(totals) as site:
        return totals / site.asarray(areas)


@functools.lru_cache(8)
def _lengths(length: int, parts: int) -> NDArray[np.float64]:
    return np.diff(np.array(_core.edges(length, parts), np.float64))


def scan(
    image: Array,
    patch_size: int = 400,
    threshold: int = 5,
    *,
    overview_side: int | None = 224,
    channel_order: ChannelOrder = "rgb",
    white_level: int = FULL_WHITE,
    threads: int | None = None,
) -> Scan:
    """Count each cell's foreground and sum the overview, in one pass over the pixels."""
    totals = Scan.blank(
        image_size(image),
        image,
        patch_size=patch_size,
        threshold=threshold,
        overview_side=overview_side,
        white_level=white_level,
    )
    totals.add(image, channel_order=channel_order, threads=threads)
    return totals


def foreground_fraction(
    image: Array,
    patch_size: int = 400,
    threshold: int = 5,
    *,
    channel_order: ChannelOrder = "rgb",
    white_level: int = FULL_WHITE,
    threads: int | None = None,
) -> Array:
    """The share of each cell's pixels whose gray exceeds `threshold`: rows × cols, float64."""
    size = image_size(image)
    with Site(image, threads) as site:
        counts = site.zeros(grid_shape(size, patch_size), "int64")
        _core.scan(
            site.export(image),
            is_bgr(channel_order),
            whole_number("white_level", white_level),
            (0, 0),
            size,
            patch_size,
            whole_number("threshold", threshold),
            site.export(counts),
            None,
            None,
            1,
            site.threads,
            site.stream,
        )
    return _means(counts, size)
