"""Arrays in a ZIP: Thorlabs .oct, and NumPy's .npz."""

import dataclasses
import functools
import math
import struct
import zipfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import imagecodecs
import numpy as np

from fastmargin.errors import InputError
from fastmargin.io.failures import damaged
from fastmargin.io.volumes.boxes import Box
from fastmargin.io.volumes.formats import npy, thorlabs
from fastmargin.io.volumes.options import Options
from fastmargin.io.volumes.raw import mapped, raw_array
from fastmargin.io.volumes.stored import BLOCK_BYTES, Stored, Voxels, choose_dataset
from fastmargin.io.volumes.streams import DEFLATE, inflated, streamed_array

_LOCAL_HEADER = struct.Struct("<26xHH")  # ends with the lengths of the name and the extra field


def open_stored(path: Path, options: Options) -> Stored:
    with zipfile.ZipFile(path) as archive:
        members = {info.filename.replace("\\", "/").casefold(): info for info in archive.infolist()}
        if thorlabs.HEADER not in members:
            return _npz(path, archive, options.dataset)
        if thorlabs.INTENSITY not in members:
            raise thorlabs.unprocessed(members)
        with archive.open(members[thorlabs.HEADER]) as header:
            shape, voxel_um = thorlabs.read_header(header, options.voxel_um)
    stored = _member(path, members[thorlabs.INTENSITY], 0, shape, np.dtype("<f4"))
    return dataclasses.replace(stored, axes="yxz", spacing_um=voxel_um, scale="db")


def _npz(path: Path, archive: zipfile.ZipFile, dataset: str | None) -> Stored:
    headers = {}
    for name in archive.namelist():
        if name.endswith(".npy"):
            with archive.open(name) as member:
                headers[name.removesuffix(".npy")] = npy.read_header(member)
    if not headers:
        raise InputError("this ZIP is neither a Thorlabs .oct nor a NumPy .npz; unpack it")
    name = choose_dataset({name: header.shape for name, header in headers.items()}, dataset)
    info, header = archive.getinfo(f"{name}.npy"), headers[name]
    stored = _member(path, info, header.size, header.stored_shape, header.dtype)
    return dataclasses.replace(stored, is_fortran=header.is_fortran)


def _member(
    path: Path, info: zipfile.ZipInfo, skip: int, shape: Sequence[int], dtype: np.dtype[Any]
) -> Stored:
    expected = skip + math.prod(shape) * dtype.itemsize
    if info.file_size != expected and not dtype.hasobject:
        raise damaged(f"{info.filename} has {info.file_size:,} bytes, not {expected:,}")
    with path.open("rb") as file:
        file.seek(info.header_offset)
        start = sum(_LOCAL_HEADER.unpack(file.read(_LOCAL_HEADER.size))) + file.tell()
    if info.compress_type == zipfile.ZIP_DEFLATED:
        return streamed_array(lambda: inflated(path, start, DEFLATE, info.CRC), skip, shape, dtype)
    if info.compress_type != zipfile.ZIP_STORED:
        raise InputError("unsupported ZIP compression; pack it again with Deflate, or with none")
    stored = raw_array(path, start + skip, shape, dtype)
    check_once = functools.cache(lambda: _check_sum(path, start, start + expected, info.CRC))

    def read(box: Box) -> Voxels:
        check_once()
        return stored.read(box)

    return dataclasses.replace(stored, read=read)


def _check_sum(path: Path, start: int, end: int, crc32: int) -> None:
    summed = 0
    for first in range(start, end, BLOCK_BYTES):
        window: Any = mapped(path, first, min(first + BLOCK_BYTES, end))
        summed = imagecodecs.deflate_crc32(window, summed)
    if summed != crc32:
        raise damaged("the checksum does not match")
