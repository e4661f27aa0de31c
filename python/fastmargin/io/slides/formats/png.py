"""PNG, streamed by libvips."""

import contextlib
import dataclasses
import itertools
import struct
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import pyvips

from fastmargin.io.slides.base import Threads
from fastmargin.io.slides.channels import copy_channels
from fastmargin.io.slides.formats import vips
from fastmargin.io.slides.raster import Picks, Raster, Rows, several_images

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
    chunks = _leading_chunks(path)
    if (frames := int.from_bytes(chunks.get(b"acTL", b"")[:4])) > 1:
        raise several_images(f"{frames} frames")
    # libvips takes a bare aspect ratio for pixels per millimetre.
    states_a_unit = chunks.get(b"pHYs", b"").endswith(_METRE)
    yield raster if states_a_unit else dataclasses.replace(raster, pixel_size_um=None)


def _leading_chunks(path: Path) -> dict[bytes, bytes]:
    """The animation and resolution chunks, which precede the pixels."""
    chunks: dict[bytes, bytes] = {}
    with path.open("rb") as file:
        file.seek(_SIGNATURE_BYTES)
        while True:
            length, kind = struct.unpack(">I4s", file.read(8))
            if kind == b"IDAT":
                return chunks
            end = file.tell() + length + _CHECKSUM_BYTES
            if kind in (b"acTL", b"pHYs"):
                chunks[kind] = file.read(min(length, 9))
            file.seek(end)
