"""BMP, decoded whole by imagecodecs, which cannot read the header alone."""

import contextlib
import struct
from collections.abc import Iterator, Sequence
from pathlib import Path

import imagecodecs
import numpy as np

from fastmargin.errors import InputError
from fastmargin.io.slides import pixel_size
from fastmargin.io.slides.channels import pick_channels
from fastmargin.io.slides.raster import GREY, RGB, Picks, Raster, Rows, damaged

_FILE_HEADER_BYTES = 14
_HEADER = struct.Struct("<10xI Iii2xHI4xii")
_ALPHA_MASK = slice(66, 70)
_PLAIN, _BIT_FIELDS = 0, 3


@contextlib.contextmanager
def open_raster(path: Path) -> Iterator[Raster]:
    def rows(picks: Picks, edges: Sequence[int], threads: int) -> Rows:
        data = path.read_bytes()
        row_bytes = (width * bits + 31) // 32 * 4
        if len(data) < pixels_at + abs(height) * row_bytes:  # the decoder would read past the end
            raise damaged("rows are missing")
        yield pick_channels(imagecodecs.bmp_decode(data, asrgb=True), picks)

    with path.open("rb") as file:
        start = file.read(2048)  # the longest header and palette
    pixels_at, header_bytes, width, height, bits, compression, *per_m = _HEADER.unpack_from(start)
    if header_bytes < 40 or compression not in (_PLAIN, _BIT_FIELDS):
        raise InputError("unsupported BMP encoding (compressed or OS/2); export it as PNG")
    palette = start[_FILE_HEADER_BYTES + header_bytes : pixels_at]
    is_grey = bits <= 8 and palette[0::4] == palette[1::4] == palette[2::4]
    has_alpha = compression == _BIT_FIELDS and header_bytes >= 56 and any(start[_ALPHA_MASK])
    yield Raster(
        height=abs(height),  # the sign gives the order of the rows
        width=width,
        dtype=np.dtype(np.uint8),
        channels=GREY if is_grey else (*RGB, "alpha") if has_alpha else RGB,
        rows=rows,
        alpha=3 if has_alpha else None,
        pixel_size_um=pixel_size.from_resolution(per_m[0], per_m[1], "m"),
    )
