"""One module per format, each with `open_raster(path)`, imported only when a file needs it."""

import importlib
from contextlib import AbstractContextManager
from pathlib import Path

from fastmargin.errors import InputError
from fastmargin.io.common import signatures
from fastmargin.io.slides.raster import Raster

# DICOM comes first because its 128-byte preamble may hold a TIFF header.
_SIGNATURES = {
    "dicom": rb".{128}DICM",
    "jpeg": rb"\xff\xd8\xff",
    "png": rb"\x89PNG",
    "tiff": signatures.TIFF,
    "bmp": rb"BM.{13}\0{3}",
    "czi": rb"ZISRAWFILE",
}


def open_raster(path: Path) -> AbstractContextManager[Raster]:
    if (name := format_of(path)) is None:
        raise InputError(
            "unsupported format: the content is not JPEG, PNG, BMP, TIFF (with OME-TIFF, SVS, NDPI "
            "and QPTIFF), DICOM or CZI"
        )
    module = importlib.import_module(f"{__name__}.{name}")
    raster: AbstractContextManager[Raster] = module.open_raster(path)
    return raster


def format_of(path: Path) -> str | None:
    return signatures.first_match(path, _SIGNATURES)
