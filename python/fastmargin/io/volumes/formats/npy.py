"""NumPy's .npy. Nothing is ever unpickled."""

import dataclasses
from pathlib import Path
from typing import IO, Any, NamedTuple

import numpy as np

from fastmargin.io.volumes.options import Options
from fastmargin.io.volumes.raw import raw_array
from fastmargin.io.volumes.stored import Stored


class Header(NamedTuple):
    size: int
    shape: tuple[int, ...]  # as NumPy lists it
    is_fortran: bool
    dtype: np.dtype[Any]

    @property
    def stored_shape(self) -> tuple[int, ...]:
        return self.shape[::-1] if self.is_fortran else self.shape


def read_header(file: IO[bytes]) -> Header:
    is_first = np.lib.format.read_magic(file) == (1, 0)
    read = np.lib.format.read_array_header_1_0 if is_first else np.lib.format.read_array_header_2_0
    fields = read(file)
    return Header(file.tell(), *fields)


def open_stored(path: Path, options: Options) -> Stored:
    with path.open("rb") as file:
        header = read_header(file)
    stored = raw_array(path, header.size, header.stored_shape, header.dtype)
    return dataclasses.replace(stored, is_fortran=header.is_fortran)
