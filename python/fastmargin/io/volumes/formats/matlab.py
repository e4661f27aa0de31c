"""MAT-files of version 5 to 7. SciPy would load a variable whole, so its tags are walked here."""

import dataclasses
import functools
import io
import struct
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from fastmargin.io.failures import damaged
from fastmargin.io.volumes.options import Options
from fastmargin.io.volumes.raw import raw_array
from fastmargin.io.volumes.stored import Stored, choose_dataset
from fastmargin.io.volumes.streams import ZLIB, inflated, streamed_array

_HEADER_BYTES, _TAG_BYTES, _VARIABLE_HEADER_BYTES = 128, 8, 512
_MATRIX, _COMPRESSED = 14, 15
_NUMERIC_CLASSES = range(6, 16)
_IS_COMPLEX, _IS_LOGICAL = 0x800, 0x200
_TYPES = {
    1: "i1",
    2: "u1",
    3: "i2",
    4: "u2",
    5: "i4",
    6: "u4",
    7: "f4",
    9: "f8",
    12: "i8",
    13: "u8",
}


class _Variable(NamedTuple):
    name: str
    shape: list[int]
    dtype: str
    skip: int  # from its tag to its values
    start: int = 0  # of its tag, or of the compressed data that holds it
    is_compressed: bool = False


def open_stored(path: Path, options: Options) -> Stored:
    variables = {variable.name: variable for variable in _variables(path)}
    shapes = {name: variable.shape for name, variable in variables.items()}
    variable = variables[choose_dataset(shapes, options.dataset)]
    layout = variable.shape[::-1], np.dtype(variable.dtype)
    if variable.is_compressed:
        opener = functools.partial(inflated, path, variable.start, ZLIB)
        stored = streamed_array(opener, variable.skip, *layout)
    else:
        stored = raw_array(path, variable.start + variable.skip, *layout)
    return dataclasses.replace(stored, is_fortran=True)


def _variables(path: Path) -> Iterator[_Variable]:
    end = path.stat().st_size
    with path.open("rb") as file:
        order = "<" if file.read(_HEADER_BYTES).endswith(b"IM") else ">"
        while (start := file.tell()) < end:
            head = file.read(_VARIABLE_HEADER_BYTES)
            kind, size = struct.unpack_from(f"{order}II", head)
            if file.seek(start + _TAG_BYTES + size) > end or kind not in (_MATRIX, _COMPRESSED):
                raise damaged("a variable is cut short")
            if kind == _COMPRESSED:
                start += _TAG_BYTES
                with inflated(path, start, ZLIB) as stream:
                    head = stream.read(_VARIABLE_HEADER_BYTES)
            if variable := _numeric(io.BytesIO(head), order):
                yield variable._replace(start=start, is_compressed=kind == _COMPRESSED)


def _numeric(head: io.BytesIO, order: str) -> _Variable | None:
    def tag() -> tuple[int, int]:
        (kind,) = struct.unpack(f"{order}I", head.read(4))
        if kind >> 16:  # up to four bytes share their tag's eight
            return kind & 0xFFFF, kind >> 16
        return kind, struct.unpack(f"{order}I", head.read(4))[0]

    def element() -> bytes:
        data = head.read(tag()[1])
        head.read(-head.tell() % _TAG_BYTES)
        return data

    tag()
    (flags,) = struct.unpack_from(f"{order}I", element())
    if flags & 0xFF not in _NUMERIC_CLASSES or flags & _IS_LOGICAL:
        return None
    shape = np.frombuffer(element(), f"{order}i4").tolist()
    name = element().decode("latin-1")
    # MATLAB keeps whole numbers in the smallest type that holds them, whatever their class.
    stored_type = _TYPES[tag()[0]]
    dtype = "c8" if flags & _IS_COMPLEX else order + stored_type
    return _Variable(name, shape, dtype, head.tell()) if name else None
