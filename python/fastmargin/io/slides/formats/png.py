"""PNG, streamed by libvips."""

import contextlib
import dataclasses
import itertools
import os
import struct
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import pyvips

from fastmargin.io.slides.base import Threads
from fastmargin.io.slides.channels import copy_channels
from fastmargin.io.slides.formats import vips
from fastmargin.io.slides.raster import Picks, Raster, Rows

_SIGNATURE_BYTES, _CHECKSUM_BYTES = 8, 4
_METRE = b"\x01"
_FETCH_ROWS = 16  # libvips copies what it fetches, which is cheap while that fits the cache


@contextlib.contextmanager
def open_raster(path: Path) -> Iterator[Raster]:
    def rows(picks: Picks, edges: Sequence[int], threads: Threads) -> Rows:
        region = pyvips.Region.new(vips.load(path, "pngload_source"))
        for top, bottom in itertools.pairwise(edges):
            band = np.zeros((bottom - top, raster.width, len(picks)), raster.dtype)
            for y in range(top, bottom, _FETCH_ROWS):
                target = band[y - top :][:_FETCH_ROWS]
                data = np.frombuffer(region.fetch(0, y, raster.width, len(target)), raster.dtype)
                copy_channels(data.reshape(len(target), raster.width, -1), target, picks)
            yield band

    raster = vips.describe(vips.load(path, "pngload_source"), rows)
    # libvips takes a bare aspect ratio for pixels per millimetre.
    yield raster if _states_a_unit(path) else dataclasses.replace(raster, pixel_size_um=None)


def _states_a_unit(path: Path) -> bool:
    with path.open("rb") as file:
        file.seek(_SIGNATURE_BYTES)
        while True:
            length, kind = struct.unpack(">I4s", file.read(8))
            if kind in (b"pHYs", b"IDAT"):
                return kind == b"pHYs" and file.read(length).endswith(_METRE)
            file.seek(length + _CHECKSUM_BYTES, os.SEEK_CUR)
