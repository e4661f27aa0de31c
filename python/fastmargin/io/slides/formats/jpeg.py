"""JPEG. It is decoded whole, since libvips takes twice as long to stream it."""

import contextlib
from collections.abc import Iterator, Sequence
from pathlib import Path

from fastmargin.io.slides.channels import pick_channels
from fastmargin.io.slides.codecs import decode_jpeg
from fastmargin.io.slides.formats import vips
from fastmargin.io.slides.raster import Picks, Raster, Rows


@contextlib.contextmanager
def open_raster(path: Path) -> Iterator[Raster]:
    def rows(picks: Picks, edges: Sequence[int], threads: int) -> Rows:
        yield pick_channels(decode_jpeg(path.read_bytes(), len(raster.channels)), picks)

    raster = vips.describe(vips.load(path, "jpegload_source"), rows)
    yield raster
