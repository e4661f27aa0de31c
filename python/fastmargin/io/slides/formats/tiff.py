"""TIFF and its dialects. tifffile parses them; the tiles and strips are streamed here."""

import contextlib
import functools
import logging
import math
import threading
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from tifffile import COMPRESSION, EXTRASAMPLE, PHOTOMETRIC, TIFF, TiffFile, TiffPage, TiffPageSeries

from fastmargin.errors import InputError
from fastmargin.io.slides.codecs import decode_jpeg, ycbcr_to_rgb
from fastmargin.io.slides.formats import tiff_metadata
from fastmargin.io.slides.mosaic import JOB_PIXELS, Mosaic, Tile
from fastmargin.io.slides.raster import Pixels, Raster, check_size, damaged

_FULL_RANGE = (0, 255, 128, 255, 128, 255)  # ReferenceBlackWhite


@contextlib.contextmanager
def open_raster(path: Path) -> Iterator[Raster]:
    with contextlib.ExitStack() as stack:
        file = stack.enter_context(path.open("rb"))
        with _logged_errors_raised():
            tiff = stack.enter_context(TiffFile(file))
            series = tiff_metadata.specimen_series(tiff)
            page = series.keyframe
            check_size(page.imagelength, page.imagewidth)
            channels = tiff_metadata.channel_names(tiff, series)
            _check_supported(page)
            is_palette = page.photometric == PHOTOMETRIC.PALETTE
            dtype = np.dtype(np.uint8 if is_palette else page.dtype)
            is_raw = _is_raw(series)
            tiles = _raw_strips(series) if is_raw else _segments(series)
            decode = functools.partial(_decode, page, is_raw)
            shape = page.imagelength, page.imagewidth
            raster = Raster(
                *shape,
                dtype=dtype,
                channels=channels,
                rows=Mosaic(file, shape, dtype, tiles, decode).rows,
                alpha=channels.index("alpha") if _has_straight_alpha(page) else None,
                orientation=page.tags.valueof("Orientation", 1),
                pixel_size_um=tiff_metadata.pixel_size_um(tiff, series),
            )
        yield raster


@contextlib.contextmanager
def _logged_errors_raised() -> Iterator[None]:
    """tifffile logs damage and carries on with what is left; its log would also reach stderr."""
    thread, errors = threading.get_ident(), []

    def intercept(record: logging.LogRecord) -> bool:
        is_ours = threading.get_ident() == thread
        if is_ours and record.levelno >= logging.ERROR:
            errors.append(record.getMessage())
        return not is_ours

    logger = logging.getLogger("tifffile")
    logger.addFilter(intercept)
    try:
        yield
    finally:
        logger.removeFilter(intercept)
    if errors:
        raise damaged(errors[0])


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
        is_supported = page.photometric in (PHOTOMETRIC.MINISBLACK, PHOTOMETRIC.RGB)
    if not is_supported:
        name = PHOTOMETRIC(page.photometric).name
        raise InputError(f"unsupported TIFF colour layout ({name}); export it as RGB")


def _is_raw(series: TiffPageSeries) -> bool:
    """Whether all the samples lie in the file as one plain array."""
    page = series.keyframe
    is_written = sum(page.databytecounts) >= page.nbytes
    return series.dataoffset is not None and is_written and not page.is_tiled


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


def _channels_per_tile(page: TiffPage) -> int:
    return 3 if page.photometric == PHOTOMETRIC.PALETTE else page.shaped[-1]


def _raw_strips(series: TiffPageSeries) -> Iterator[Tile]:
    """Cut uncompressed planes into strips of our own, since a writer may use one for them all."""
    page, start = series.keyframe, series.dataoffset or 0
    height, width, samples = page.shaped[2:]
    row_bytes = width * samples * series.dtype.itemsize
    step, count = math.ceil(JOB_PIXELS / width), _channels_per_tile(page)
    for plane in range(series.nbytes // (height * row_bytes)):
        channels = range(plane * count, (plane + 1) * count)
        for y in range(0, height, step):
            rows, offset = min(step, height - y), start + (plane * height + y) * row_bytes
            yield Tile(y, 0, rows, width, channels, offset, rows * row_bytes, 0)


def _segments(series: TiffPageSeries) -> Iterator[Tile]:
    key, count = series.keyframe, _channels_per_tile(series.keyframe)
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


def _decode(page: TiffPage, is_raw: bool, data: bytes, tile: Tile) -> Pixels:
    samples = page.shaped[-1]
    if is_raw:
        stored = np.dtype(page.dtype).newbyteorder(page.parent.byteorder)
        pixels = np.frombuffer(data, stored).reshape(tile.height, tile.width, samples)
    elif _is_jpeg(page) and page.bitspersample == 8 and samples in (1, 3):
        stored_as_rgb = page.photometric == PHOTOMETRIC.RGB
        pixels = decode_jpeg(_whole_jpeg(page, data), samples, stored_as_rgb=stored_as_rgb)
    else:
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
