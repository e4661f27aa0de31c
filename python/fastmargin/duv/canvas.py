"""The picture that a live scan paints, and which of its cells are whole. Neither takes a lock."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import psutil
from numpy.typing import NDArray

from fastmargin import ops
from fastmargin.errors import DeviceError, InputError
from fastmargin.io.slides import Band, Slide
from fastmargin.io.slides.base import Threads
from fastmargin.io.slides.pixel_size import checked_pixel_size_um
from fastmargin.io.slides.raster import check_size
from fastmargin.ops.arrays import whole_number
from fastmargin.ops.images import ChannelOrder, copy_image, is_bgr

Region = tuple[slice, slice]  # rows and columns, of pixels or of cells


class Canvas(Slide):
    """Black until painted. The first tile sets its depth."""

    def __init__(
        self, height: int, width: int, channel_order: ChannelOrder, pixel_size_um: float | None
    ) -> None:
        self.height = whole_number("height", height, least=1)
        self.width = whole_number("width", width, least=1)
        check_size(self.height, self.width)
        self.channel_order = "bgr" if is_bgr(channel_order) else "rgb"
        if pixel_size_um is not None:
            self.pixel_size_um = checked_pixel_size_um(pixel_size_um)
        self.pixels = self._blank(np.dtype(np.uint8))
        self._painted = False

    def bands(self, edges: Sequence[int], threads: Threads) -> Iterator[Band]:
        yield Band(0, self.pixels)

    def region(self, x: int, y: int, width: int, height: int) -> Region:
        x, y = whole_number("x", x), whole_number("y", y)
        width, height = (
            whole_number("width", width, least=1),
            whole_number("height", height, least=1),
        )
        if x + width > self.width or y + height > self.height:
            raise InputError(
                f"a tile of {width} × {height} px at x {x}, y {y} reaches outside the scan of "
                f"{self.width} × {self.height}"
            )
        return slice(y, y + height), slice(x, x + width)

    def accept(self, dtype: np.dtype[Any]) -> None:
        if dtype != self.pixels.dtype:
            if self._painted:
                raise InputError(f"the tile is {dtype}, but the scan is {self.pixels.dtype}")
            self.pixels = self._blank(dtype)
        self._painted = True

    def paint(self, region: Region, tile: NDArray[Any] | None) -> None:
        """None paints black."""
        if tile is not None:
            copy_image(tile, self.pixels[region], threads=1)
        elif self.pixels[region].any():  # reading spares memory that writing would commit
            self.pixels[region] = 0

    def _blank(self, dtype: np.dtype[Any]) -> NDArray[Any]:
        # Memory is committed as it is painted: too large a canvas would be killed in mid-scan.
        size = self.height * self.width * 3 * dtype.itemsize
        refusal = DeviceError(f"out of memory: the scan's canvas needs {size / 1e9:,.1f} GB")
        if size > psutil.virtual_memory().total:
            raise refusal
        try:  # NumPy asks for huge pages; faults on small ones cost a tenth of an unpaced scan
            return np.zeros((self.height, self.width, 3), dtype)
        except MemoryError as error:
            raise refusal from error


class Delivery:
    """Which pixels have arrived, at a bit each, and so which cells are whole."""

    def __init__(self, grid: ops.Grid) -> None:
        self._grid = grid
        height, width = grid.size
        self._bits = np.zeros((height, -(-width // 8)), np.uint8)
        # At most a cell's missing area, since overlaps count twice. Bits are read once it is 0.
        self._unoffered = grid.areas
        self.whole = np.zeros(grid.shape, bool)

    def cells_under(self, region: Region) -> Region:
        rows, cols = (
            slice(int(edges.searchsorted(at.start, "right")) - 1, int(edges.searchsorted(at.stop)))
            for edges, at in zip((self._grid.y_edges, self._grid.x_edges), region, strict=True)
        )
        return rows, cols

    def mark(self, region: Region) -> None:
        rows, cols = region
        self._bits[rows, _bytes_of(cols)] |= _pattern(cols)

        cells = self.cells_under(region)
        edges = self._grid.y_edges, self._grid.x_edges
        heights, widths = (
            np.diff(all_edges[under.start : under.stop + 1].clip(at.start, at.stop))
            for all_edges, under, at in zip(edges, cells, region, strict=True)
        )
        self._unoffered[cells] -= heights[:, None] * widths
        for i, j in zip(
            *np.nonzero((self._unoffered[cells] <= 0) & ~self.whole[cells]), strict=True
        ):
            row, col = cells[0].start + i, cells[1].start + j
            down, across = self._grid.region(slice(row, row + 1), slice(col, col + 1))
            in_every_row = np.bitwise_and.reduce(self._bits[down, _bytes_of(across)])
            self.whole[row, col] = not (_pattern(across) & ~in_every_row).any()

    def first_missing(self) -> tuple[int, int]:
        """The x and y of a pixel that has not arrived. Some cell must not be whole."""
        row, col = np.argwhere(~self.whole)[0]
        down, across = self._grid.region(slice(row, row + 1), slice(col, col + 1))
        missing = np.unpackbits(~self._bits[down, _bytes_of(across)] & _pattern(across), axis=1)
        y, x = np.argwhere(missing)[0]
        return int(across.start // 8 * 8 + x), int(down.start + y)


def _bytes_of(cols: slice) -> slice:
    return slice(cols.start // 8, -(-cols.stop // 8))


def _pattern(cols: slice) -> NDArray[np.uint8]:
    """The bits of these columns, within their bytes."""
    return np.packbits(np.arange(cols.start // 8 * 8, cols.stop) >= cols.start)
