"""One module per format, each with `open_raster(path)`, imported only when a file needs it."""

import importlib
import re
from contextlib import AbstractContextManager
from pathlib import Path

from fastmargin.errors import InputError
from fastmargin.io.slides.raster import Raster

# DICOM comes first because its 128-byte preamble may hold a TIFF header.
_SIGNATURES = {
    "dicom": rb".{128}DICM",
    "jpeg": rb"\xff\xd8\xff",
    "png": rb"\x89PNG",
    "tiff": rb"II[*+]\0|MM\0[*+]",
    "bmp": rb"BM.{13}\0{3}",
    "czi": rb"ZISRAWFILE",
}
_EXTRAS = ("dicom", "czi")


def open_raster(path: Path) -> AbstractContextManager[Raster]:
    name = _format_of(path)
    try:
        module = importlib.import_module(f"{__name__}.{name}")
    except ImportError as error:
        package = f"fastmargin[{name}]" if name in _EXTRAS else "fastmargin"
        raise InputError(
            f"the {name.upper()} reader is not installed ({error}); run: pip install '{package}'"
        ) from error
    raster: AbstractContextManager[Raster] = module.open_raster(path)
    return raster


def _format_of(path: Path) -> str:
    with path.open("rb") as file:
        start = file.read(132)
    for name, signature in _SIGNATURES.items():
        if re.match(signature, start, re.DOTALL):
            return name
    raise InputError(
        "unsupported format: the content is not JPEG, PNG, BMP, TIFF (with OME-TIFF, SVS, NDPI "
        "and QPTIFF), DICOM or CZI"
    )
