"""HDF5, and MAT-files of version 7.3, which are HDF5 with their axes reversed."""

import dataclasses
import math
from pathlib import Path
from typing import Any

import imagecodecs
import numpy as np

from fastmargin._extras import needs_extra
from fastmargin.errors import InputError
from fastmargin.io.volumes.base import Shape
from fastmargin.io.volumes.boxes import Box, cells, extent, overlap, within
from fastmargin.io.volumes.copying import on_threads
from fastmargin.io.volumes.options import Options
from fastmargin.io.volumes.raw import raw_array
from fastmargin.io.volumes.stored import Stored, Voxels, choose_dataset, kept_axes, three_axes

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
        is_plain = dataset.id.get_type() == h5py.h5t.py_create(dataset.dtype)
        if is_plain and offset:
            stored = raw_array(path, offset, dataset.shape, dataset.dtype)
        elif is_plain and dataset.ndim == 3 and _filters(dataset) == [h5py.h5z.FILTER_DEFLATE]:
            stored = _inflated_here(path, dataset, options.threads)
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
    for code in _filters(dataset):
        if not h5py.h5z.filter_avail(code):
            raise InputError(f"unsupported HDF5 filter {code}; save it with gzip or LZF")


def _filters(dataset: Any) -> list[int]:
    settings = dataset.id.get_create_plist()
    return [settings.get_filter(index)[0] for index in range(settings.get_nfilters())]


def _inflated_here(path: Path, dataset: Any, threads: int) -> Stored:
    """MATLAB's default. The library would inflate it on one thread, with a slower codec."""
    name, chunks, dtype = dataset.name, dataset.chunks, dataset.dtype

    def read(box: Box) -> Voxels:
        voxels = np.empty(extent(box), dtype)

        def decode(cell: Box) -> None:
            is_skipped, data = source.read_direct_chunk(tuple(part.start for part in cell))
            if not is_skipped:
                data = imagecodecs.deflate_decode(data, out=math.prod(chunks) * dtype.itemsize)
            chunk, shared = np.frombuffer(data, dtype).reshape(chunks), overlap(cell, box)
            voxels[within(shared, box)] = chunk[within(shared, cell)]

        with h5py.File(path, "r") as file:
            source = file[name].id
            on_threads(decode, cells(chunks, box), threads)
        return voxels

    return Stored(three_axes(dataset.shape), dtype, read, _grain(dataset))


def _grain(dataset: Any) -> Shape:
    chunks = dataset.chunks or (*[1] * (dataset.ndim - 1), dataset.shape[-1])
    return three_axes([min(chunks[axis], dataset.shape[axis]) for axis in kept_axes(dataset.shape)])


def _through_the_library(path: Path, dataset: Any) -> Stored:
    name, rank, axes = dataset.name, dataset.ndim, kept_axes(dataset.shape)

    def read(box: Box) -> Voxels:
        parts = dict(zip(axes, box[-len(axes) :], strict=True))
        with h5py.File(path, "r") as file:
            voxels = file[name][tuple(parts.get(axis, 0) for axis in range(rank))]
        return np.reshape(voxels, extent(box))

    return Stored(three_axes(dataset.shape), dataset.dtype, read, _grain(dataset))
