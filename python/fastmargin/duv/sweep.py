"""The one pipeline: pixels arrive, their cells are scanned, and valid ones go to the engine.

An array is the case where all arrive at once, a file gives bands, and a live scan gives blocks in
any order, and may take some back.
"""

from collections import deque
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from fastmargin.duv.backends.base import PendingScan, Run, Window
from fastmargin.errors import ComputeError
from fastmargin.ops.arrays import to_numpy


@dataclass(frozen=True, eq=False)
class Survey:
    """What a finished sweep found. The first three arrays are rows × cols."""

    foreground: NDArray[np.int64]  # pixels
    valid: NDArray[np.bool_]
    revision: NDArray[np.int64]
    texture: NDArray[np.int64]  # the sums of each valid patch, in row-major order
    overview: NDArray[np.float64] | None  # side × side × 3, 0 to 255
    heat: NDArray[np.float32] | None
    contrast: float | None  # the overview's standard deviation in its most varied channel
    levels: tuple[int, int] | None  # of a 16-bit slide: its bright samples, and those past white


class Sweep:
    """Sends every valid patch's features to the job's sink. For one thread at a time.

    A patch's id is `(revision * cells + cell) * orientations + orientation`, where cells are
    numbered in row-major order and a cell's revision counts the times that it was taken back.
    """

    def __init__(self, run: Run, orientations: int = 1) -> None:
        self._run, self._orientations = run, orientations
        self._grid = run.job.grid
        self._areas = self._grid.areas
        self._foreground = np.zeros(self._grid.shape, np.int64)
        self._valid = np.zeros(self._grid.shape, bool)
        self._present = np.zeros(self._grid.shape, np.int8)
        self._cells_left = self._present.size
        self._pending: deque[PendingScan] = deque()
        self._has_16_bits = False
        self.revision = np.zeros(self._grid.shape, np.int64)

    def add(self, window: Window, *, pause: bool = False) -> None:
        """Pixels in host memory are not read after this returns.

        `pause` says that no more is at hand, so nothing should wait for a fuller batch.
        """
        self._has_16_bits |= window.pixels.itemsize == 2
        pieces = list(self._run.split(window))
        for piece in pieces:
            self._run.job.stop_if_cancelled()
            self._pending.append(self._run.scan(piece))
            self._count(piece, 1)
            # Ahead of the last patches, so that it runs beside them and not after.
            if not self._cells_left and self._run.totals.sums is not None:
                self._run.explain()
            self._embed_pending(flush=piece is pieces[-1] and (pause or not self._cells_left))

    def take_back(self, window: Window) -> None:
        """Undo `add` for these cells, given the pixels that they had then."""
        self._embed_pending(flush=True)
        self.revision[window.rows, window.cols] += 1
        for piece in self._run.split(window):
            self._run.scan(piece, sign=-1)
            self._count(piece, -1)

    def finish(self) -> Survey:
        if (self._present != 1).any():
            raise ComputeError("part of the slide never arrived, so there is no verdict")
        heat = self._run.wait()
        totals, overview, contrast, levels = self._run.totals, None, None, None
        if self._run.overview is not None:
            overview = to_numpy(self._run.overview)
            contrast = max(float(overview[..., channel].std()) for channel in range(3))
        if self._has_16_bits:
            levels = tuple(to_numpy(totals.levels).tolist())
        texture = to_numpy(totals.texture)[self._valid]
        return Survey(
            self._foreground, self._valid, self.revision, texture, overview, heat, contrast, levels
        )

    def _count(self, window: Window, sign: int) -> None:
        present = self._present[window.rows, window.cols]
        present += sign
        self._cells_left -= sign * present.size

    def _embed_pending(self, *, flush: bool) -> None:
        while len(self._pending) > (0 if flush else self._run.lookahead):
            window, counts = self._pending.popleft()()
            self._embed(window, counts, last=flush and not self._pending)

    def _embed(self, window: Window, counts: NDArray[np.int64], *, last: bool) -> None:
        cells = window.rows, window.cols
        self._foreground[cells] = counts
        self._valid[cells] = counts / self._areas[cells] >= self._run.job.settings.min_foreground

        row, col = (at.repeat(self._orientations) for at in np.nonzero(self._valid[cells]))
        row, col = row + window.rows.start, col + window.cols.start
        orientation = np.arange(len(row)) % self._orientations
        boxes = self._grid.boxes(row, col) - (window.y, window.x, 0, 0)
        patch = self.revision[row, col] * self._valid.size + row * self._grid.shape[1] + col
        ids = patch * self._orientations + orientation
        self._run.embed(window, np.column_stack([boxes, orientation]), ids, last=last)
