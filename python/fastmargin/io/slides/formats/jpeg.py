"""JPEG. It is decoded whole by simplejpeg, which is faster than streaming it with libvips."""

import contextlib
import dataclasses
import itertools
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from fastmargin.io.slides.base import Threads
from fastmargin.io.slides.channels import copy_channels
from fastmargin.io.slides.codecs import decode_jpeg
from fastmargin.io.slides.formats import vips
from fastmargin.io.slides.raster import Picks, Raster, Rows


@contextlib.contextmanager
def open_raster(path: Path) -> Iterator[Raster]:
    def rows(picks: Picks, edges: Sequence[int], threads: Threads) -> Rows:
        stored = decode_jpeg(path.read_bytes(), len(raster.channels))
        if picks == (0, 1, 2):
            yield stored
            return
        for top, bottom in itertools.pairwise(edges):
            band = np.zeros((bottom - top, raster.width, len(picks)), raster.dtype)
            copy_channels(stored[top:bottom], band, picks)
            yield band

    raster = vips.describe(vips.load(path, "jpegload_source"), rows)
    yield dataclasses.replace(raster, is_jpeg=True)
