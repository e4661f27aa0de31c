"""One level of a DICOM whole-slide image. pydicom parses it; the frames are streamed here."""

import contextlib
import functools
import itertools
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from fastmargin._extras import needs_extra
from fastmargin.errors import InputError
from fastmargin.io.common.quiet import without_warnings
from fastmargin.io.failures import damaged
from fastmargin.io.slides import pixel_size
from fastmargin.io.slides.codecs import decode_jpeg, decode_jpeg2000
from fastmargin.io.slides.mosaic import Mosaic
from fastmargin.io.slides.raster import (
    GREY,
    RGB,
    Pixels,
    Raster,
    Tile,
    check_size,
    several_images,
)

with needs_extra("dicom", "reading DICOM"):
    from pydicom import Dataset, dcmread, encaps, uid

_PIXEL_DATA_TAG = b"\xe0\x7f\x10\x00"
_ITEM_HEADER_BYTES = 8
# The photometric interpretations that each transfer syntax decodes to RGB or to grey.
_COLOURS = {
    uid.ImplicitVRLittleEndian: ("MONOCHROME2", "RGB"),
    uid.ExplicitVRLittleEndian: ("MONOCHROME2", "RGB"),
    uid.JPEGBaseline8Bit: ("MONOCHROME2", "RGB", "YBR_FULL", "YBR_FULL_422"),
    uid.JPEG2000Lossless: ("MONOCHROME2", "RGB", "YBR_RCT", "YBR_FULL"),
    uid.JPEG2000: ("MONOCHROME2", "RGB", "YBR_RCT", "YBR_FULL", "YBR_ICT"),
}


@contextlib.contextmanager
def open_raster(path: Path) -> Iterator[Raster]:
    with path.open("rb") as file:
        with without_warnings():
            raster = _raster(file)
        yield raster


def _raster(file: BinaryIO) -> Raster:
    header = dcmread(file, stop_before_pixels=True)
    syntax = header.file_meta.TransferSyntaxUID
    if syntax in _COLOURS and file.read(4) != _PIXEL_DATA_TAG:
        raise damaged("it holds no pixels")
    _check_supported(header)
    shape = int(header.TotalPixelMatrixRows), int(header.TotalPixelMatrixColumns)
    check_size(*shape)
    dtype = np.dtype(f"{'i' if header.PixelRepresentation else 'u'}{header.BitsAllocated // 8}")
    decode = functools.partial(_decode, syntax, header.PhotometricInterpretation, dtype)
    tiles = list(_tiles(header, _extents(header, file)))
    return Raster(
        *shape,
        dtype=dtype,
        channels=_channel_names(header),
        rows=Mosaic(file, shape, dtype, tiles, decode).rows,
        uncompressed=() if syntax.is_encapsulated else tiles,
        pixel_size_um=_pixel_size_um(header),
    )


def _check_supported(header: Dataset) -> None:
    if header.get("SOPClassUID") != uid.VLWholeSlideMicroscopyImageStorage:
        raise InputError("unsupported DICOM object: it is not a whole-slide image")
    if (kind := header.ImageType[2]) != "VOLUME":
        raise InputError(f"this is the slide's {kind.lower()} image; pass its largest VOLUME file")
    if "ConcatenationUID" in header:
        raise InputError("unsupported DICOM layout: the level is split across several files")
    syntax, colours = header.file_meta.TransferSyntaxUID, header.PhotometricInterpretation
    if colours not in _COLOURS.get(syntax, ()) or header.get("PlanarConfiguration"):
        raise InputError(f"unsupported DICOM encoding ({syntax.name}, {colours})")
    if (planes := header.get("TotalPixelMatrixFocalPlanes") or 1) > 1:
        raise several_images(f"{planes} z planes")
    if header.SamplesPerPixel > 1 and (paths := len(_optical_paths(header))) > 1:
        raise several_images(f"{paths} colour images")


def _optical_paths(header: Dataset) -> list[str]:
    return [path.OpticalPathIdentifier for path in header.get("OpticalPathSequence", [])]


def _channel_names(header: Dataset) -> tuple[str, ...]:
    paths = _optical_paths(header)
    return RGB if header.SamplesPerPixel == 3 else tuple(paths) if len(paths) > 1 else GREY


def _extents(header: Dataset, file: BinaryIO) -> list[tuple[int, int]]:
    """Each frame's offset and length, given the file just past the tag of the pixel data."""
    syntax, frames = header.file_meta.TransferSyntaxUID, int(header.NumberOfFrames)
    start = file.seek(4 if syntax.is_implicit_VR else 8, os.SEEK_CUR)
    if not syntax.is_encapsulated:
        length = header.Rows * header.Columns * header.SamplesPerPixel * header.BitsAllocated // 8
        if start + frames * length > file.seek(0, os.SEEK_END):
            raise damaged("frames are missing")
        return [(start + frame * length, length) for frame in range(frames)]
    encaps.parse_basic_offsets(file)
    extents = []
    for item in encaps.parse_fragments(file)[1]:
        file.seek(item + 4)
        extents.append((item + _ITEM_HEADER_BYTES, int.from_bytes(file.read(4), "little")))
    if len(extents) < frames:
        raise damaged("frames are missing")
    if len(extents) > frames:
        raise InputError("unsupported DICOM layout: frames are split into fragments")
    return extents


def _tiles(header: Dataset, extents: list[tuple[int, int]]) -> Iterator[Tile]:
    height, width, samples = header.Rows, header.Columns, header.SamplesPerPixel
    paths = range(max(len(_optical_paths(header)), 1))
    ys = range(0, header.TotalPixelMatrixRows, height)
    xs = range(0, header.TotalPixelMatrixColumns, width)
    if header.get("DimensionOrganizationType") == "TILED_FULL":
        if len(extents) != len(paths) * len(ys) * len(xs):
            raise damaged("its frames do not cover the image")
        places = list(itertools.product(paths, ys, xs))
    else:
        places = [_place(header, frame) for frame in header.PerFrameFunctionalGroupsSequence]
        if len(set(places)) < len(places) or any(y not in ys or x not in xs for _, y, x in places):
            raise InputError("unsupported DICOM layout: frames overlap or lie off the grid")
    for number, ((path, y, x), extent) in enumerate(zip(places, extents, strict=True)):
        yield Tile(y, x, height, width, range(path, path + samples), *extent, number)


def _place(header: Dataset, frame: Dataset) -> tuple[int, int, int]:
    """The optical path, row and column of a frame in a sparse image."""
    paths, position = _optical_paths(header), frame.PlanePositionSlideSequence[0]
    path = 0
    if len(paths) > 1:
        path = paths.index(frame.OpticalPathIdentificationSequence[0].OpticalPathIdentifier)
    return (
        path,
        position.RowPositionInTotalImagePixelMatrix - 1,
        position.ColumnPositionInTotalImagePixelMatrix - 1,
    )


def _decode(syntax: uid.UID, colours: str, dtype: np.dtype[Any], data: bytes, tile: Tile) -> Pixels:
    if syntax == uid.JPEGBaseline8Bit:
        return decode_jpeg(data, len(tile.channels), stored_as_rgb=colours == "RGB")
    if syntax.is_encapsulated:
        return decode_jpeg2000(data, stored_as_ycbcr=colours in ("YBR_ICT", "YBR_FULL"))
    return np.frombuffer(data, dtype.newbyteorder("<")).reshape(tile.height, tile.width, -1)


def _pixel_size_um(header: Dataset) -> float | None:
    for group in header.get("SharedFunctionalGroupsSequence", []):
        for measures in group.get("PixelMeasuresSequence", []):
            y, x = measures.get("PixelSpacing") or (0, 0)
            return pixel_size.from_spacing(float(x), float(y), "mm")
    return None
