"""A slide's grid, and the sweep of a slide whose pixels can be asked for."""

import contextlib
from collections import deque
from collections.abc import Generator, Iterator
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from fastmargin import ops
from fastmargin.duv.backends import device_errors
from fastmargin.duv.backends.base import Backend, Job, Window
from fastmargin.duv.settings import Settings
from fastmargin.duv.sweep import Survey, Sweep
from fastmargin.errors import ComputeError, InputError
from fastmargin.io.slides import Band, Slide
from fastmargin.io.slides.base import Threads
from fastmargin.networks.backbones import INPUT_SIDE

# Past this ratio of pixel sizes, resampling cannot make a slide look like the training slides.
MAX_RESCALE = 8
MAX_CELLS = 2**22
_READ_AHEAD_BYTES = 512 * 2**20
_STRAY_SHARE = 1e-3  # samples, to each foreground pixel


class Extent(Protocol):
    """What a slide's header says."""

    @property
    def source(self) -> str | None: ...
    @property
    def height(self) -> int: ...
    @property
    def width(self) -> int: ...
    @property
    def pixel_size_um(self) -> float | None: ...


def lay_grid(slide: Extent, settings: Settings) -> tuple[ops.Grid, int]:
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
    """Sweep the whole slide, a band at a time."""
    bands = _timed(backend.bands(slide, job), job)
    with device_errors(), contextlib.closing(bands), contextlib.ExitStack() as held:
        ahead = _read_ahead(bands, backend, job)
        with backend.turn(job):
            sweep = Sweep(held.enter_context(contextlib.closing(backend.start(job))), orientations)
            while band := ahead.popleft() if ahead else next(bands, None):
                sweep.add(_window(band, slide, job.grid))
        found = sweep.finish()  # meanwhile, the next slide is uploaded
    check_depth(slide, found, job.settings.white_level)
    return found


def embed_exactly(slide: Slide, backend: Backend, job: Job, cells: NDArray[np.bool_]) -> None:
    """Send these cells' fp32 features to the job's sink, with their row-major numbers as ids."""
    with (
        device_errors(),
        backend.turn(job),
        contextlib.closing(backend.start(job, exact=True)) as run,
        contextlib.closing(cut_out(slide, job.grid, cells, backend.decoders)) as windows,
    ):
        last = np.flatnonzero(cells)[-1]
        for window in windows:
            job.stop_if_cancelled()
            cell = window.rows.start * job.grid.shape[1] + window.cols.start
            box = np.array([(0, 0, *window.pixels.shape[:2])])
            run.embed(window, box, np.array([cell]), last=cell == last)
        run.wait()


def cut_out(
    slide: Slide, grid: ops.Grid, cells: NDArray[np.bool_], threads: Threads
) -> Generator[Window, None, None]:
    """A window for each of these cells, in row-major order. Reading stops at the last."""
    for band in slide.bands(grid.y_edges.tolist(), threads):
        span = _window(band, slide, grid).rows
        for row, col in (np.argwhere(cells[span]) + np.array([span.start, 0])).tolist():
            rows, cols = slice(row, row + 1), slice(col, col + 1)
            ys, xs = grid.region(rows, cols)
            pixels = band.pixels[ys.start - band.y : ys.stop - band.y, xs]
            yield Window(pixels, rows, cols, ys.start, xs.start, slide.channel_order)
        if not cells[span.stop :].any():
            return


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


def _read_ahead(bands: Iterator[Band], backend: Backend, job: Job) -> deque[Band]:
    """The first band, which may be all, and more while another slide has the device."""
    ahead: deque[Band] = deque()
    size = 0
    for band in bands:
        ahead.append(band)
        size += band.pixels.nbytes
        if size >= _READ_AHEAD_BYTES or not backend.is_busy():
            break
        job.stop_if_cancelled()
    return ahead


def check_depth(slide: Slide, found: Survey, white_level: int) -> None:
    """A 16-bit slide on another scale than the model's would be burnt out or nearly black."""
    # Hot pixels, markers and burnt-in text are too few to count.
    stray = _STRAY_SHARE * found.foreground.sum()
    if found.levels is None or not stray:
        return
    bright, past_white = found.levels
    advice = "it needs a model trained with a white_level that fits it"
    if past_white > stray:
        raise _refusal(
            slide, f"its samples pass the model's white_level of {white_level}; {advice}"
        )
    if bright <= stray:
        raise _refusal(
            slide,
            f"its samples stay under a quarter of the model's white_level of {white_level}, like "
            f"12-bit data in 16 bits; {advice}, such as 4095 for 12 bits",
        )


def _refusal(slide: Extent, cause: str) -> InputError:
    return InputError(f"{slide.source}: {cause}" if slide.source else cause)
