"""BMP. Each strip of rows goes to imagecodecs as a small file of its own."""

import contextlib
import functools
import struct
from collections.abc import Iterator
from pathlib import Path

import imagecodecs
import numpy as np

from fastmargin.errors import InputError
from fastmargin.io.slides import pixel_size
from fastmargin.io.slides.mosaic import Mosaic
from fastmargin.io.slides.raster import GREY, RGB, Pixels, Raster, Tile, check_size

_FILE_HEADER_BYTES = 14
_FIELDS = struct.Struct("<10xI Iii2xHI4xii")
_FILE_SIZE_AT, _HEIGHT_AT, _IMAGE_SIZE_AT = 2, 22, 34
_ALPHA_MASK = slice(66, 70)
_PLAIN, _BIT_FIELDS = 0, 3
_STRIP_PIXELS = 1 << 17  # few enough to stay in the processor's cache while they are copied


@contextlib.contextmanager
def open_raster(path: Path) -> Iterator[Raster]:
    with path.open("rb") as file:
        fields = _FIELDS.unpack(file.read(_FIELDS.size))
        pixels_at, info_bytes, width, signed_height, bits, compression, x_per_m, y_per_m = fields
        if info_bytes < 40 or compression not in (_PLAIN, _BIT_FIELDS):
            raise InputError("unsupported BMP encoding (compressed or OS/2); export it as PNG")
        shape, dtype = (abs(signed_height), width), np.dtype(np.uint8)
        check_size(*shape)
        file.seek(0)
        header = file.read(pixels_at)
        palette = header[_FILE_HEADER_BYTES + info_bytes :]
        is_grey = bits <= 8 and palette[0::4] == palette[1::4] == palette[2::4]
        has_alpha = compression == _BIT_FIELDS and info_bytes >= 56 and any(header[_ALPHA_MASK])
        channels = GREY if is_grey else (*RGB, "alpha") if has_alpha else RGB

        is_bottom_up = signed_height > 0
        row_bytes = (width * bits + 31) // 32 * 4
        whole = Tile(0, 0, *shape, range(len(channels)), pixels_at, shape[0] * row_bytes)
        decode = functools.partial(_decode, header, is_bottom_up)
        yield Raster(
            *shape,
            dtype=dtype,
            channels=channels,
            rows=Mosaic(file, shape, dtype, _strips(whole, is_bottom_up), decode).rows,
            alpha=3 if has_alpha else None,
            pixel_size_um=pixel_size.from_resolution(x_per_m, y_per_m, "m"),
            uncompressed=[whole],
        )


def _strips(whole: Tile, is_bottom_up: bool) -> Iterator[Tile]:
    row_bytes, step = whole.byte_count // whole.height, _STRIP_PIXELS // whole.width + 1
    for first in range(0, whole.height, step):
        rows = min(step, whole.height - first)
        y = whole.height - first - rows if is_bottom_up else first
        offset = whole.offset + first * row_bytes
        yield whole._replace(y=y, height=rows, offset=offset, byte_count=rows * row_bytes)


def _decode(header: bytes, is_bottom_up: bool, data: bytes, strip: Tile) -> Pixels:
    picture = bytearray().join((header, data))
    struct.pack_into("<I", picture, _FILE_SIZE_AT, len(header) + strip.byte_count)
    struct.pack_into("<i", picture, _HEIGHT_AT, strip.height if is_bottom_up else -strip.height)
    struct.pack_into("<I", picture, _IMAGE_SIZE_AT, strip.byte_count)
    return imagecodecs.bmp_decode(picture, asrgb=True)[..., : len(strip.channels)]
