"""Bands from tiles or strips, decoded on several threads in bounded memory."""

import contextlib
import itertools
import os
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from typing import Any, BinaryIO

import numpy as np

from fastmargin.io.failures import damaged
from fastmargin.io.slides.base import Band, Threads, Workers
from fastmargin.io.slides.channels import copy_channels
from fastmargin.io.slides.raster import Picks, Pixels, Rows, Tile

JOB_PIXELS = 1 << 20  # enough work to hide the cost of handing it to a thread
AHEAD_PIXELS = 1 << 25  # how far decoding may run ahead of the consumer


@contextlib.contextmanager
def workers_of(threads: Threads) -> Iterator[Workers]:
    if isinstance(threads, Workers):
        yield threads
    else:
        with ThreadPoolExecutor(threads, "fastmargin-decode") as pool:  # which starts them at need
            yield Workers(pool, threads)


class Mosaic:
    """An image stored as tiles that do not overlap. What no tile covers is black."""

    def __init__(
        self,
        file: BinaryIO,
        shape: tuple[int, int],
        dtype: np.dtype[Any],
        tiles: Iterable[Tile],
        decode: Callable[[bytes, Tile], Pixels],
    ) -> None:
        self._file, self._file_lock = file, threading.Lock()
        self._height, self._width = shape
        self._dtype = dtype
        self._tiles = sorted(tiles, key=lambda tile: tile.y)
        self._decode = decode
        file_size = file.seek(0, os.SEEK_END)
        for tile in self._tiles:
            if tile.offset <= 0 or tile.byte_count <= 0:
                raise damaged(f"the pixels at x={tile.x}, y={tile.y} were never written")
            if tile.offset + tile.byte_count > file_size:
                raise damaged(f"the pixels at x={tile.x}, y={tile.y} lie past its end")

    def rows(self, picks: Picks, edges: Sequence[int], threads: Threads) -> Rows:
        with workers_of(threads) as workers:
            yield from self._rows(picks, edges, workers)

    def _rows(self, picks: Picks, edges: Sequence[int], workers: Workers) -> Rows:
        blank = (
            Band(top, np.zeros((bottom - top, self._width, len(picks)), self._dtype))
            for top, bottom in itertools.pairwise(edges)
        )
        filling: deque[Band] = deque()
        running: deque[tuple[int, Future[None]]] = deque()  # each job with its first row

        def finished(next_row: int) -> Iterator[Pixels]:
            """Wait for the oldest job, and yield the bands that no later one touches."""
            running.popleft()[1].result()
            first_open_row = running[0][0] if running else next_row
            while filling and _bottom(filling[0]) <= first_open_row:
                yield filling.popleft().pixels

        try:
            for job in self._jobs(picks, workers.count):
                job_pixels = len(job) * job[0].height * job[0].width
                while len(running) > max(workers.count, AHEAD_PIXELS // job_pixels):
                    yield from finished(job[0].y)
                bottom = min(max(tile.y + tile.height for tile in job), self._height)
                while not filling or _bottom(filling[-1]) < bottom:
                    filling.append(next(blank))
                pasting = workers.pool.submit(self._paste, job, list(filling), picks)
                running.append((job[0].y, pasting))
            while running:
                yield from finished(self._height)
            yield from (band.pixels for band in blank)
        finally:
            wait([pasting for _, pasting in running if not pasting.cancel()])

    def _jobs(self, picks: Picks, threads: int) -> Iterator[list[Tile]]:
        pixels = min(JOB_PIXELS, self._height * self._width // (2 * threads))
        tiles = (tile for tile in self._tiles if any(pick in tile.channels for pick in picks))
        for first in tiles:
            yield [first, *itertools.islice(tiles, pixels // (first.height * first.width))]

    def _paste(self, job: list[Tile], bands: list[Band], picks: Picks) -> None:
        for tile in job:
            pixels = self._pixels(tile)
            columns = slice(tile.x, tile.x + pixels.shape[1])
            for band in bands:
                top, bottom = max(tile.y, band.y), min(tile.y + len(pixels), _bottom(band))
                if top < bottom:
                    target = band.pixels[top - band.y : bottom - band.y, columns]
                    source = pixels[top - tile.y : bottom - tile.y]
                    copy_channels(source, target, picks, tile.channels.start)

    def _pixels(self, tile: Tile) -> Pixels:
        with self._file_lock:
            self._file.seek(tile.offset)
            data = self._file.read(tile.byte_count)
        height = min(tile.height, self._height - tile.y)
        width = min(tile.width, self._width - tile.x)
        pixels = self._decode(data, tile)[:height, :width]
        if pixels.shape != (height, width, len(tile.channels)):
            raise damaged(f"the pixels at x={tile.x}, y={tile.y} are incomplete")
        return pixels


def _bottom(band: Band) -> int:
    return band.y + len(band.pixels)
