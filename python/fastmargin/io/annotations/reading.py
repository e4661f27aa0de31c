"""The one way in."""

import codecs
import os
from collections.abc import Mapping
from pathlib import Path

from fastmargin.errors import InputError
from fastmargin.io.annotations.aperio import aperio_shapes
from fastmargin.io.annotations.base import Outlines
from fastmargin.io.annotations.geojson import geojson_shapes
from fastmargin.io.annotations.masks import mask_outlines
from fastmargin.io.annotations.polygons import polygon_outlines
from fastmargin.io.failures import naming_the_file
from fastmargin.io.spellings import Spellings

MAX_TEXT_BYTES = 256 * 2**20
_TEXT_FORMATS = {b"{": geojson_shapes, b"[": geojson_shapes, b"<": aperio_shapes}


def read_outlines(
    path: str | os.PathLike[str],
    spellings: Mapping[str, str],
    size: tuple[int, int],
    *,
    default: str | None = None,
) -> Outlines:
    """Read the outlines of an image of this height and width. The content decides the format.

    `spellings` maps each accepted name, or value of a mask, to its class. `default` is the class
    in a file that names none, and of the white in a black and white mask. The spelling "" is
    for outlines without a name among others that have one.
    """
    known = Spellings(spellings)
    with naming_the_file(path):
        with Path(path).open("rb") as file:
            start = file.read(4096).removeprefix(codecs.BOM_UTF8).lstrip()
        if not start:
            raise InputError("the file is empty")
        if (shapes := _TEXT_FORMATS.get(start[:1])) is None:
            return mask_outlines(Path(path), known, size, default)
        if Path(path).stat().st_size > MAX_TEXT_BYTES:
            raise InputError(f"outlines may take at most {MAX_TEXT_BYTES // 2**20} MiB")
        return polygon_outlines(list(shapes(Path(path).read_bytes())), known, size, default)
