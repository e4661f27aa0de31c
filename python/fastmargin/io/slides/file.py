"""A slide in a file: what is the same for every format."""

import contextlib
import os
import weakref
from collections.abc import Callable, Generator, Iterator, Sequence
from pathlib import Path
from typing import Self

from fastmargin.errors import InputError
from fastmargin.io.failures import naming_the_file, version_of
from fastmargin.io.slides.base import Band, Slide, StoredJpeg, Threads
from fastmargin.io.slides.channels import over_black
from fastmargin.io.slides.formats import open_raster
from fastmargin.io.slides.pixel_size import checked_pixel_size_um
from fastmargin.io.slides.raster import Picks, Pixels, Raster
from fastmargin.io.slides.zero_fill import ends_in_zero_fill
from fastmargin.io.unfinished import check_unchanged, has_unwritten_space, writers_of
from fastmargin.ops.images import ChannelOrder, is_bgr

# EXIF orientations other than upright: whether to transpose, then the steps down and across.
_TURNS = {
    2: (False, 1, -1),
    3: (False, -1, -1),
    4: (False, -1, 1),
    5: (True, 1, 1),
    6: (True, 1, -1),
    7: (True, -1, -1),
    8: (True, -1, 1),
}


class FileSlide(Slide):
    """Each pass opens the file afresh, so passes share nothing and an idle slide holds nothing.

    But within a `with` block a JPEG stays decoded, for a recheck and for the report.
    """

    source: str
    channels: Picks
    _held: Raster | None = None

    def __init__(
        self,
        source: str,
        choose: Callable[[Sequence[str]], Picks],
        channel_order: ChannelOrder,
        pixel_size_um: float | None,
    ) -> None:
        self.source = source
        self._path = Path(source).absolute()
        self._passes: weakref.WeakSet[Generator[Band, None, None]] = weakref.WeakSet()
        with naming_the_file(self.source):
            if is_bgr(channel_order):
                raise InputError("channel_order='bgr' is for arrays; a file states its own order")
            self.source_version = version_of(self._path)
            self.has_unwritten_space = has_unwritten_space(self._path)
            if self.has_unwritten_space and writers_of(self._path) - {os.getpid()}:
                raise InputError("the file is still being written by another process")
            with open_raster(self._path) as raster:
                self.channels = choose(raster.channels)
            if raster.uncompressed and not self.has_unwritten_space:
                with self._path.open("rb") as file:
                    self.has_unwritten_space = ends_in_zero_fill(
                        file, raster.uncompressed, raster.height, raster.width
                    )
            self.pixel_size_um = raster.pixel_size_um
            if pixel_size_um is not None:
                self.pixel_size_um = checked_pixel_size_um(pixel_size_um)
        self._is_jpeg, self._is_entered = raster.is_jpeg, False
        self._turn = _TURNS.get(raster.orientation)
        self.height, self.width = raster.height, raster.width
        if self._turn and self._turn[0]:
            self.height, self.width = raster.width, raster.height

    def bands(self, edges: Sequence[int], threads: Threads) -> Iterator[Band]:
        bands = self._read(edges, threads)
        self._passes.add(bands)
        return bands

    def stored_jpeg(self) -> StoredJpeg | None:
        if not self._is_jpeg or self.channels != (0, 1, 2):
            return None
        with naming_the_file(self.source):
            data = self._path.read_bytes()
            self._check_unchanged()
        return StoredJpeg(data, self._turn)

    def __enter__(self) -> Self:
        self._is_entered = True
        return self

    def close(self) -> None:
        self._is_entered, self._held = False, None
        for bands in list(self._passes):
            bands.close()

    def _read(self, edges: Sequence[int], threads: Threads) -> Generator[Band, None, None]:
        opened = contextlib.nullcontext(self._held) if self._held else open_raster(self._path)
        with naming_the_file(self.source), self._unchanged(), opened as raster:
            if self._is_jpeg and self._is_entered:
                self._held = raster
            picks = self.channels if raster.alpha is None else (*self.channels, raster.alpha)
            # The top of a turned image may be stored last, so it is read whole.
            cuts = [0, raster.height] if self._turn else [int(edge) for edge in edges]
            y = 0
            with contextlib.closing(raster.rows(picks, cuts, threads)) as rows:
                for pixels in rows:
                    self._check_unchanged()
                    rgb = pixels if raster.alpha is None else over_black(pixels)
                    yield Band(y, _turned(rgb, *self._turn) if self._turn else rgb)
                    y += len(rgb)

    def _check_unchanged(self) -> None:
        check_unchanged(self._path, self.source_version)

    @contextlib.contextmanager
    def _unchanged(self) -> Iterator[None]:
        """A change to the file explains any failure better than the decoder can."""
        try:
            yield
        except Exception:
            self._check_unchanged()
            raise


def _turned(pixels: Pixels, transpose: bool, down: int, across: int) -> Pixels:
    return (pixels.swapaxes(0, 1) if transpose else pixels)[::down, ::across]
