"""The one pass over a slide, for classifying and for training.

Pixels arrive, finished cells are scanned, and valid ones are batched through the engine. A whole
image is the case where all the pixels arrive at once.
"""

import contextlib
from collections import deque
from collections.abc import Generator, Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from fastmargin import ops
from fastmargin.duv.backends import device_errors
from fastmargin.duv.backends.base import Backend, Job, PendingScan, Run, Window
from fastmargin.duv.settings import Settings
from fastmargin.errors import ComputeError, InputError
from fastmargin.io.slides import Band, Slide
from fastmargin.networks.backbones import INPUT_SIDE
from fastmargin.ops.arrays import to_numpy

# Past this ratio of pixel sizes, resampling cannot make a slide look like the training slides.
MAX_RESCALE = 8
MAX_CELLS = 2**22


@dataclass(frozen=True, eq=False)
class Survey:
    foreground: NDArray[np.int64]  # pixels, rows × cols
    valid: NDArray[np.bool_]
    heat: NDArray[np.float32] | None


def lay_grid(slide: Slide, settings: Settings) -> tuple[ops.Grid, int]:
    """The slide's cells, and the patch size that covers as much tissue as in training."""
    if min(slide.height, slide.width) < INPUT_SIDE:
        raise _refusal(
            slide,
            f"the image is {slide.width} × {slide.height} px, but each side must be at least "
            f"{INPUT_SIDE}",
        )
    patch_size = settings.patch_size
    if settings.pixel_size_um and slide.pixel_size_um:
        ratio = settings.pixel_size_um / slide.pixel_size_um
        if not 1 / MAX_RESCALE <= ratio <= MAX_RESCALE:
            raise _refusal(
                slide,
                f"its pixels of {slide.pixel_size_um:g} µm differ over {MAX_RESCALE}-fold from the "
                f"model's {settings.pixel_size_um:g} µm; if the file is wrong, give the pixel size",
            )
        patch_size = round(patch_size * ratio)
    grid = ops.Grid.of_patches((slide.height, slide.width), patch_size)
    if grid.shape[0] * grid.shape[1] > MAX_CELLS:
        raise _refusal(slide, f"patches of {patch_size} px would make over {MAX_CELLS:,} cells")
    return grid, patch_size


def survey(slide: Slide, backend: Backend, job: Job, *, orientations: int = 1) -> Survey:
    """Send every valid patch's features to the job's sink.

    A patch's id is `cell * orientations + orientation`, with cells numbered in row-major order.
    """
    bands = _timed(slide.bands(job.grid.y_edges.tolist(), backend.threads), job)
    with device_errors(), contextlib.closing(backend.start(job)) as run, contextlib.closing(bands):
        sweep = _Sweep(run, orientations, explain=backend.importance is not None)
        for band in bands:
            sweep.add(_window(band, slide, job.grid))
        found = sweep.finish()
        if found.foreground.any():
            _check_depth(slide, int(to_numpy(run.totals.peak)[0]), job.settings.white_level)
        return found


class _Sweep:
    def __init__(self, run: Run, orientations: int, *, explain: bool) -> None:
        self._run, self._orientations, self._explain = run, orientations, explain
        self._grid = run.job.grid
        self._areas = self._grid.areas
        self._foreground = np.zeros(self._grid.shape, np.int64)
        self._valid = np.zeros(self._grid.shape, bool)
        self._seen = np.zeros(self._grid.shape, np.uint8)
        self._cells_left = self._seen.size
        self._pending: deque[PendingScan] = deque()

    def add(self, window: Window) -> None:
        for piece in self._run.split(window):
            self._pending.append(self._run.scan(piece))
            seen = self._seen[piece.rows, piece.cols]
            seen += 1
            self._cells_left -= seen.size
            # Ahead of the last patches, so that it runs beside them and not after.
            if self._explain and not self._cells_left:
                self._run.explain()
            while len(self._pending) > (self._run.lookahead if self._cells_left else 0):
                self._embed(*self._pending.popleft()())

    def finish(self) -> Survey:
        if (self._seen != 1).any():
            raise ComputeError("part of the slide never arrived, so there is no verdict")
        return Survey(self._foreground, self._valid, self._run.finish())

    def _embed(self, window: Window, counts: NDArray[np.int64]) -> None:
        cells = window.rows, window.cols
        self._foreground[cells] = counts
        self._valid[cells] = counts / self._areas[cells] >= self._run.job.settings.min_foreground

        row, col = (at.repeat(self._orientations) for at in np.nonzero(self._valid[cells]))
        row, col = row + window.rows.start, col + window.cols.start
        orientation = np.arange(len(row)) % self._orientations
        boxes = self._grid.boxes(row, col) - (window.y, window.x, 0, 0)
        ids = (row * self._grid.shape[1] + col) * self._orientations + orientation
        last = not self._cells_left and not self._pending
        self._run.embed(window, np.column_stack([boxes, orientation]), ids, last=last)


def _window(band: Band, slide: Slide, grid: ops.Grid) -> Window:
    height, width, _ = band.pixels.shape
    (rows,) = np.nonzero(np.isin(grid.y_edges, (band.y, band.y + height)))
    if len(rows) != 2 or width != slide.width:
        raise ComputeError("the slide's reader gave a band that is not whole rows of cells")
    span = slice(int(rows[0]), int(rows[1]))
    return Window(band.pixels, span, slice(0, grid.shape[1]), band.y, 0, slide.channel_order)


def _timed(bands: Iterator[Band], job: Job) -> Generator[Band, None, None]:
    while True:
        with job.watch.stage("read"):
            band = next(bands, None)
        if band is None:
            return
        yield band


def _check_depth(slide: Slide, peak: int, white_level: int) -> None:
    """A 16-bit slide on another scale than the model's would be burnt out or nearly black."""
    if peak > white_level:
        raise _refusal(
            slide,
            f"its samples reach {peak}, but the model's white_level is {white_level}; it needs a "
            "model trained with a white_level that fits it",
        )
    if 0 < peak <= white_level // 4:
        raise _refusal(
            slide,
            f"its samples reach only {peak}, like {peak.bit_length()}-bit data, but the model's "
            f"white_level is {white_level}; it needs a model trained with a white_level that fits "
            f"it, such as {max(255, 2 ** peak.bit_length() - 1)}",
        )


def _refusal(slide: Slide, cause: str) -> InputError:
    return InputError(f"{slide.source}: {cause}" if slide.source else cause)
