"""What a live scan's sweep has yet to be told. It takes no lock."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastmargin import ops
from fastmargin.duv.backends.base import Window
from fastmargin.duv.canvas import Canvas, Delivery, Region

_WINDOW_CELLS = 16  # a window is copied while add_tile waits


class Backlog:
    """Hands out whole cells as copies, which later painting cannot change."""

    def __init__(self, canvas: Canvas, grid: ops.Grid) -> None:
        self.canvas, self.delivery, self._grid = canvas, Delivery(grid), grid
        self._handed_out = np.zeros(grid.shape, bool)
        self._outdated: list[Window] = []
        self._buffer = np.empty(0, np.uint8)  # fresh pages would cost more than the copy

    def __len__(self) -> int:
        return int(np.count_nonzero(self._waiting()))

    def paint(self, region: Region, tile: NDArray[Any] | None) -> None:
        """In an order that leaves everything true if it is interrupted."""
        rows, cols = self.delivery.cells_under(region)
        for i, j in zip(*np.nonzero(self._handed_out[rows, cols]), strict=True):
            row, col = rows.start + int(i), cols.start + int(j)
            window = self._copy(slice(row, row + 1), slice(col, col + 1))
            self._handed_out[row, col] = False
            self._outdated.append(window)
        self.canvas.paint(region, tile)
        self.delivery.mark(region)

    def take(self) -> tuple[list[Window], Window]:
        """The cells to take back, as they were, and then a run of cells to add. Some must wait.

        The run's pixels last until the next call.
        """
        waiting = self._waiting()
        row, col = divmod(int(waiting.argmax()), waiting.shape[1])
        length = int(np.cumprod(waiting[row, col : col + _WINDOW_CELLS]).sum())
        window = self._copy(slice(row, row + 1), slice(col, col + length), reuse=True)
        self._handed_out[window.rows, window.cols] = True
        outdated, self._outdated = self._outdated, []
        return outdated, window

    def _waiting(self) -> NDArray[np.bool_]:
        return self.delivery.whole & ~self._handed_out

    def _copy(self, rows: slice, cols: slice, *, reuse: bool = False) -> Window:
        down, across = self._grid.region(rows, cols)
        source = self.canvas.pixels[down, across]
        if reuse and len(self._buffer) < source.nbytes:
            self._buffer = np.empty(source.nbytes, np.uint8)
        pixels = np.ndarray(source.shape, source.dtype, self._buffer if reuse else None)
        pixels[:] = source
        return Window(pixels, rows, cols, down.start, across.start, self.canvas.channel_order)
