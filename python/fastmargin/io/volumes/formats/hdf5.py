"""HDF5, and MAT-files of version 7.3, which are HDF5 with their axes reversed."""

import dataclasses
import math
from pathlib import Path
from typing import Any

import numpy as np

from fastmargin._extras import needs_extra
from fastmargin.errors import InputError
from fastmargin.io.volumes.options import Options
from fastmargin.io.volumes.raw import raw_array
from fastmargin.io.volumes.stored import (
    Box,
    Stored,
    Voxels,
    choose_dataset,
    extent,
    kept_axes,
    three_axes,
)

with needs_extra("oct", "reading HDF5"):
    import h5py


def open_stored(path: Path, options: Options) -> Stored:
    with h5py.File(path, "r") as file:
        shapes: dict[str, tuple[int, ...]] = {}

        def note(name: str, node: Any) -> None:
            if isinstance(node, h5py.Dataset) and node.shape and not name.startswith("#"):
                shapes[name] = node.shape[::-1] if _is_matlab(node) else node.shape

        file.visititems(note)
        dataset = file[choose_dataset(shapes, options.dataset)]
        _check_written(dataset)
        offset = dataset.id.get_offset()
        # A type that NumPy lacks, such as 12 bits in 16, needs the library's conversion.
        if offset and dataset.id.get_type() == h5py.h5t.py_create(dataset.dtype):
            stored = raw_array(path, offset, dataset.shape, dataset.dtype)
        else:
            stored = _through_the_library(path, dataset)
        spacing = np.ravel(dataset.attrs.get("element_size_um", []))  # as ilastik and Fiji write it
        spacing_um = spacing.astype(float).tolist() if len(spacing) == 3 else None
        return dataclasses.replace(stored, is_fortran=_is_matlab(dataset), spacing_um=spacing_um)


def _is_matlab(dataset: Any) -> bool:
    return "MATLAB_class" in dataset.attrs


def _check_written(dataset: Any) -> None:
    """HDF5 reads what is missing as zeros."""
    if dataset.is_virtual or dataset.external:
        raise InputError(f"{dataset.name} is kept in other files; copy it into one")
    is_whole = dataset.id.get_storage_size() > 0
    if dataset.chunks:
        counts = (-(-n // chunk) for n, chunk in zip(dataset.shape, dataset.chunks, strict=True))
        is_whole = dataset.id.get_num_chunks() >= math.prod(counts)
    if not is_whole:
        raise InputError(f"part of {dataset.name} was never written")
    filters = dataset.id.get_create_plist()
    for code, *_ in map(filters.get_filter, range(filters.get_nfilters())):
        if not h5py.h5z.filter_avail(code):
            raise InputError(f"unsupported HDF5 filter {code}; save it with gzip or LZF")


def _through_the_library(path: Path, dataset: Any) -> Stored:
    name, rank, axes = dataset.name, dataset.ndim, kept_axes(dataset.shape)

    def read(box: Box) -> Voxels:
        parts = dict(zip(axes, box[-len(axes) :], strict=True))
        with h5py.File(path, "r") as file:
            voxels = file[name][tuple(parts.get(axis, 0) for axis in range(rank))]
        return np.reshape(voxels, extent(box))

    chunks = dataset.chunks or (*[1] * (rank - 1), dataset.shape[-1])
    grain = three_axes([min(chunks[axis], dataset.shape[axis]) for axis in axes])
    return Stored(three_axes(dataset.shape), dataset.dtype, read, grain)
