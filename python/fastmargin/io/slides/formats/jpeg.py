"""JPEG, decoded by simplejpeg.

libvips could stream it, but is slower, and stops at the last row without looking whether the data
ends there too, which is often the only sign of damage.
"""

import contextlib
import dataclasses
import io
import itertools
from collections.abc import Iterator, Sequence
from concurrent.futures import Executor, wait
from pathlib import Path

import numpy as np

from fastmargin.errors import ComputeError
from fastmargin.io.slides.base import Threads
from fastmargin.io.slides.channels import picked
from fastmargin.io.slides.codecs import decode_jpeg
from fastmargin.io.slides.formats import vips
from fastmargin.io.slides.formats.jpeg_restarts import restart_strips
from fastmargin.io.slides.mosaic import Mosaic, workers_of
from fastmargin.io.slides.raster import Picks, Pixels, Raster, Rows

_FEW_PIXELS = 4_000_000  # decoded before another thread would be of use
_LAG_ROWS = 32  # the decoder writes up to two rows of blocks at a time
_MARK = bytes.fromhex("01fe03 fd05fb")  # pixels that match it by chance only delay their band
_POLL_S = 0.002


@contextlib.contextmanager
def open_raster(path: Path) -> Iterator[Raster]:
    whole: list[Pixels] = []  # once it has been decoded in one piece

    def rows(picks: Picks, edges: Sequence[int], threads: Threads) -> Rows:
        if whole:
            yield picked(whole[0], picks)
            return
        data = path.read_bytes()
        with workers_of(threads) as workers:
            if workers.count == 1 or shape[0] * shape[1] <= _FEW_PIXELS:
                whole.append(image := decode_jpeg(data, shape[2]))
                yield picked(image, picks)
            elif strips := restart_strips(data):
                mosaic = Mosaic(io.BytesIO(data), shape[:2], np.dtype(np.uint8), *strips)
                yield from mosaic.rows(picks, edges, workers)
            else:
                image = np.empty(shape, np.uint8)
                with contextlib.closing(_as_decoded(data, image, edges, workers.pool)) as bands:
                    yield from (picked(band, picks) for band in bands)
                whole.append(image)

    raster = vips.describe(vips.load(path, "jpegload_source"), rows)
    # If `rows` referred to the raster, the cycle would keep the pixels until a garbage collection.
    shape = raster.height, raster.width, len(raster.channels)
    yield dataclasses.replace(raster, is_jpeg=True)


def _as_decoded(data: bytes, image: Pixels, edges: Sequence[int], pool: Executor) -> Rows:
    """Each band once one thread has decoded it, so that the caller works beside that thread.

    The decoder reports no progress, but fills the image from the top. So a mark is put a little
    below each band, and the band is done when its mark is gone, or at the latest when all is.
    """
    lines = image.reshape(len(image), -1)
    marks = [lines[bottom + _LAG_ROWS :][:1, : len(_MARK)] for bottom in edges[1:]]
    for mark in marks:
        mark[:] = np.frombuffer(_MARK, np.uint8)
    decoding = pool.submit(decode_jpeg, data, image.shape[2], out=image)
    last_rows = {}
    try:
        for (top, bottom), mark in zip(itertools.pairwise(edges), marks, strict=True):
            while not decoding.done() and mark.tobytes() in (_MARK, b""):
                wait([decoding], _POLL_S)
            if decoding.done():
                decoding.result()
            last_rows[bottom - 1] = lines[bottom - 1].tobytes()
            if bottom == len(image) and any(lines[y].tobytes() != r for y, r in last_rows.items()):
                raise ComputeError("the JPEG decoder did not fill the image from the top")
            yield image[top:bottom]
    finally:
        wait([] if decoding.cancel() else [decoding])
