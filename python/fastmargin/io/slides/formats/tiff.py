"""TIFF and its dialects. tifffile parses them; the tiles and strips are streamed here."""

import contextlib
import functools
import itertools
import math
import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from tifffile import COMPRESSION, EXTRASAMPLE, PHOTOMETRIC, TIFF, TiffFile, TiffPage, TiffPageSeries

from fastmargin.errors import InputError
from fastmargin.io.common.tiff_damage import logged_damage_raised
from fastmargin.io.failures import damaged
from fastmargin.io.slides.base import Threads
from fastmargin.io.slides.channels import copy_channels
from fastmargin.io.slides.codecs import decode_jpeg, decode_jpeg2000, ycbcr_to_rgb
from fastmargin.io.slides.formats import tiff_metadata
from fastmargin.io.slides.mosaic import Mosaic
from fastmargin.io.slides.raster import Picks, Pixels, Raster, ReadRows, Rows, Tile, check_size

_PLAIN_COLOURS = (PHOTOMETRIC.MINISBLACK, PHOTOMETRIC.RGB)
_JPEG_2000 = (33003, 33004, 33005, 34712)  # Compression
_FULL_RANGE = (0, 255, 128, 255, 128, 255)  # ReferenceBlackWhite


@contextlib.contextmanager
def open_raster(path: Path) -> Iterator[Raster]:
    with contextlib.ExitStack() as stack:
        file = stack.enter_context(path.open("rb"))
        with logged_damage_raised():
            tiff = stack.enter_context(TiffFile(file))
            series = tiff_metadata.specimen_series(tiff)
            page = series.keyframe
            check_size(page.imagelength, page.imagewidth)
            channels = tiff_metadata.channel_names(tiff, series)
            _check_supported(page)
            is_palette = page.photometric == PHOTOMETRIC.PALETTE
            dtype = np.dtype(np.uint8 if is_palette else page.dtype)
            rows, tiles = _reader(file, series, dtype)
            raster = Raster(
                height=page.imagelength,
                width=page.imagewidth,
                dtype=dtype,
                channels=channels,
                rows=rows,
                alpha=channels.index("alpha") if _has_straight_alpha(page) else None,
                orientation=page.tags.valueof("Orientation", 1),
                pixel_size_um=tiff_metadata.pixel_size_um(tiff, series),
                uncompressed=tiles if page.compression == COMPRESSION.NONE else (),
            )
        yield raster


def _has_straight_alpha(page: TiffPage) -> bool:
    return EXTRASAMPLE.UNASSALPHA in page.extrasamples


def _check_supported(page: TiffPage) -> None:
    try:
        page.decode(None, 0)
    except (ValueError, NotImplementedError) as error:
        raise InputError(f"unsupported TIFF encoding ({error})") from error
    if page.photometric == PHOTOMETRIC.YCBCR:
        is_supported = page.shaped[-1] == 3 and (_is_jpeg(page) or _is_plain_ycbcr(page))
    elif page.photometric == PHOTOMETRIC.PALETTE:
        is_supported = page.samplesperpixel == 1
    else:
        is_supported = page.photometric in _PLAIN_COLOURS
    if not is_supported:
        name = PHOTOMETRIC(page.photometric).name
        raise InputError(f"unsupported TIFF colour layout ({name}); export it as RGB")


def _is_jpeg(page: TiffPage) -> bool:
    return page.compression in (COMPRESSION.JPEG, COMPRESSION.ALT_JPEG)


def _is_plain_ycbcr(page: TiffPage) -> bool:
    """Whether the samples decode to full-range 8-bit BT.601."""

    def matches(tag: str, expected: tuple[float, ...]) -> bool:
        fractions = page.tags.valueof(tag)
        return not fractions or np.allclose(np.divide(fractions[::2], fractions[1::2]), expected)

    return (
        page.bitspersample == 8
        and page.compression not in TIFF.IMAGE_COMPRESSIONS
        and matches("ReferenceBlackWhite", _FULL_RANGE)
        and matches("YCbCrCoefficients", (0.299, 0.587, 0.114))
    )


def _reader(
    file: BinaryIO, series: TiffPageSeries, dtype: np.dtype[Any]
) -> tuple[ReadRows, list[Tile]]:
    page, start = series.keyframe, series.dataoffset
    shape, samples = (page.imagelength, page.imagewidth), page.shaped[-1]
    is_plain = page.photometric in _PLAIN_COLOURS and not page.is_tiled
    if start and is_plain and sum(page.databytecounts) >= page.nbytes:
        if start + series.nbytes > file.seek(0, os.SEEK_END):
            raise damaged("rows are missing")
        size = math.prod(shape) * samples * dtype.itemsize
        planes = [
            Tile(0, 0, *shape, range(plane, plane + samples), start + plane * size, size)
            for plane in range(series.nbytes // size)
        ]
        return functools.partial(_array_rows, file, page, start), planes
    tiles = list(_segments(series))
    return Mosaic(file, shape, dtype, tiles, functools.partial(_decode, page)).rows, tiles


def _array_rows(
    file: BinaryIO, page: TiffPage, start: int, picks: Picks, edges: Sequence[int], threads: Threads
) -> Rows:
    """Read planes that lie in the file as one plain array, whatever its strips."""
    height, width, samples = page.shaped[2:]
    dtype = np.dtype(page.dtype)

    def read(plane: int, top: int, bottom: int) -> Pixels:
        file.seek(start + (plane * height + top) * width * samples * dtype.itemsize)
        stored = dtype.newbyteorder(page.parent.byteorder)
        pixels = np.fromfile(file, stored, (bottom - top) * width * samples)
        return pixels.reshape(bottom - top, width, samples).astype(dtype, copy=False)

    for top, bottom in itertools.pairwise(edges):
        if picks == tuple(range(samples)):
            yield read(0, top, bottom)
            continue
        band = np.zeros((bottom - top, width, len(picks)), dtype)
        for plane in {pick // samples for pick in picks if pick is not None}:
            copy_channels(read(plane, top, bottom), band, picks, plane * samples)
        yield band


def _segments(series: TiffPageSeries) -> Iterator[Tile]:
    key = series.keyframe
    count = 3 if key.photometric == PHOTOMETRIC.PALETTE else key.shaped[-1]
    if len(series) * key.size != series.size:
        raise damaged("a channel is missing")
    for plane, page in enumerate(series):
        if page is None or page.parent is not series.parent:
            raise InputError("a channel is missing, or is kept in another file")
        if not len(page.dataoffsets) == len(page.databytecounts) == math.prod(key.chunked):
            raise damaged("tiles or strips are missing")
        for number, extent in enumerate(zip(page.dataoffsets, page.databytecounts, strict=True)):
            _, (sample, _, y, x, _), (_, height, width, _) = key.decode(None, number)
            channels = range(plane + sample, plane + sample + count)
            yield Tile(y, x, height, width, channels, *extent, number)


def _decode(page: TiffPage, data: bytes, tile: Tile) -> Pixels:
    samples = page.shaped[-1]
    if _is_jpeg(page) and page.bitspersample == 8 and samples in (1, 3):
        stored_as_rgb = page.photometric == PHOTOMETRIC.RGB
        pixels = decode_jpeg(_whole_jpeg(page, data), samples, stored_as_rgb=stored_as_rgb)
    elif page.compression in _JPEG_2000:
        is_ycbcr = page.compression == COMPRESSION.APERIO_JP2000_YCBC  # though its tags say RGB
        pixels = decode_jpeg2000(data, stored_as_ycbcr=is_ycbcr)
    else:
        with logged_damage_raised():
            pixels = np.asarray(page.decode(data, tile.number, jpegtables=page.jpegtables)[0])[0]
    if page.photometric == PHOTOMETRIC.PALETTE:
        return _palette(page).take(pixels[..., 0], axis=0)
    if page.photometric == PHOTOMETRIC.YCBCR and not _is_jpeg(page):
        return ycbcr_to_rgb(pixels)
    return pixels


def _whole_jpeg(page: TiffPage, data: bytes) -> bytes:
    if page.jpegheader:  # an NDPI tile is one restart interval of a single large JPEG
        return page.jpegheader + data + b"\xff\xd9"
    return page.jpegtables[:-2] + data[2:] if page.jpegtables else data


def _palette(page: TiffPage) -> Pixels:
    """The colour map in 8 bits. It should be scaled to 16, but some writers leave it as it is."""
    colours = np.asarray(page.colormap).T
    return np.asarray(colours >> 8 if colours.max() > 255 else colours, np.uint8)
