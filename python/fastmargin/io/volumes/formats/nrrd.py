"""NRRD, attached or detached. pynrrd parses the header; the voxels are streamed here."""

import bz2
import contextlib
import dataclasses
import io
import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from fastmargin._extras import needs_extra
from fastmargin.errors import InputError
from fastmargin.io.common.quiet import without_warnings
from fastmargin.io.common.units import um_per
from fastmargin.io.failures import damaged
from fastmargin.io.paths import find_path
from fastmargin.io.volumes.options import Options
from fastmargin.io.volumes.raw import raw_array
from fastmargin.io.volumes.stored import Stored, kept_axes
from fastmargin.io.volumes.streams import GZIP, inflated, streamed_array

with needs_extra("oct", "reading NRRD"):
    import nrrd


def open_stored(path: Path, options: Options) -> Stored:
    header, offset = _header(path)
    encoding, skip = header["encoding"], header.get("byteskip", 0)
    if encoding != "raw" and (encoding not in ("gzip", "gz", "bzip2", "bz2") or skip < 0):
        raise InputError(f"unsupported NRRD encoding ({encoding}); save it raw or with gzip")
    axes = kept_axes(header["sizes"].tolist())[::-1]
    shape, dtype = header["sizes"][axes].tolist(), _dtype(header)
    size = math.prod(shape) * dtype.itemsize
    source = data_file(path)
    with source.open("rb") as file:
        file.seek(offset if source == path else 0)
        for _ in range(header.get("lineskip", 0)):
            file.readline()
        offset, end = file.tell(), file.seek(0, io.SEEK_END)
    if encoding == "raw":
        start = offset + skip if skip >= 0 else max(offset, end - size)
        if start + size < end:
            raise damaged("it holds more voxels than its header says")
        stored = raw_array(source, start, shape, dtype)
    elif encoding.startswith("gz"):
        stored = streamed_array(lambda: inflated(source, offset, GZIP), skip, shape, dtype)
    else:
        stored = streamed_array(lambda: _bzip2(source, offset), skip, shape, dtype)
    return dataclasses.replace(stored, is_fortran=True, spacing_um=_spacing_um(header, axes))


def data_file(path: Path) -> Path:
    name = _header(path)[0].get("datafile")
    return find_path(path.parent, name) if name else path


def _header(path: Path) -> tuple[dict[str, Any], int]:
    """Its fields, which may be spelt with a space or without, and where it ends."""
    with without_warnings(), path.open("rb") as file:
        fields = nrrd.read_header(file)
        return {name.replace(" ", ""): value for name, value in fields.items()}, file.tell()


def _dtype(header: dict[str, Any]) -> np.dtype[Any]:
    """pynrrd gives a type's meaning only with data, so it is asked for an empty array."""
    named: Any = {name: header[name] for name in ("type", "endian") if name in header}
    empty = named | {"dimension": 1, "sizes": np.array([0]), "encoding": "raw"}
    dtype: np.dtype[Any] = nrrd.read_data(empty, io.BytesIO()).dtype
    return dtype


def _spacing_um(header: dict[str, Any], axes: list[int]) -> list[float] | None:
    if len(axes) < 3:
        return None
    if "spacedirections" in header and "spaceunits" in header:
        unit_um = [um_per(unit.strip('"')) for unit in header["spaceunits"]]
        return [float(np.linalg.norm(header["spacedirections"][axis] * unit_um)) for axis in axes]
    if "spacings" in header and "units" in header:
        steps, units = header["spacings"], header["units"]
        return [abs(float(steps[axis])) * um_per(units[axis].strip('"')) for axis in axes]
    return None


@contextlib.contextmanager
def _bzip2(path: Path, offset: int) -> Iterator[io.BufferedIOBase]:
    with path.open("rb") as file:
        file.seek(offset)
        with bz2.BZ2File(file) as stream:
            yield stream
