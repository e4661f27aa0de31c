"""The one way in."""

import dataclasses
import os
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from fastmargin.errors import InputError, OutputError
from fastmargin.io import tables
from fastmargin.io.failures import naming_the_file
from fastmargin.io.volumes import formats
from fastmargin.io.volumes.base import Volume
from fastmargin.io.volumes.options import Options, checked_axes, checked_scale, checked_voxel_um
from fastmargin.io.volumes.single import FileVolume, StoredVolume
from fastmargin.io.volumes.stitching import StitchedVolume, subvolume_rows
from fastmargin.io.volumes.stored import Stored, three_axes
from fastmargin.ops.arrays import Array, to_numpy, whole_number


def open_volume(
    source: str | os.PathLike[str] | Array | Volume,
    *,
    voxel_um: Sequence[float] | None = None,
    scale: str | None = None,
    axes: str | None = None,
    dataset: str | None = None,
    threads: int | None = None,
) -> Volume:
    """Open a file, a folder of B-scans or a table of subvolumes by its headers, or wrap an array.

    `voxel_um` is y, x and depth in air, and overrides the file's. `scale` is "db" or "linear".
    `axes` names the stored axes in the order in which the format's own programs list them.
    `dataset` picks one of a file's arrays. An array is "yxz" and "linear" unless these say
    otherwise; of a file, whatever it does not state must be given. `threads` bounds those that
    decompress.
    """
    options = Options(
        None if voxel_um is None else checked_voxel_um(voxel_um),
        None if scale is None else checked_scale(scale),
        None if axes is None else checked_axes(axes),
        dataset,
        (os.cpu_count() or 1) if threads is None else whole_number("threads", threads, least=1),
    )
    if isinstance(source, str | os.PathLike):
        kind = StitchedVolume if _is_table(Path(source)) else FileVolume
        return kind(os.fsdecode(source), options)
    if dataset is not None:
        raise InputError("dataset= is for files")
    if isinstance(source, Volume):
        is_alike = options.voxel_um in (None, source.voxel_um)
        if options.axes or options.scale not in (None, source.scale) or not is_alike:
            raise InputError("the volume is open already; give its options to open_volume")
        return source
    return _array_volume(source, options)


def _array_volume(source: Array, options: Options) -> Volume:
    if isinstance(source, np.ma.MaskedArray):
        source = np.ma.filled(source.astype(np.float32), np.nan)
    array = to_numpy(source)
    shape = three_axes(array.shape)
    stored = Stored(shape, array.dtype, array.reshape(shape).__getitem__)
    axes, scale = options.axes or "yxz", options.scale or "linear"
    return StoredVolume(stored, dataclasses.replace(options, axes=axes, scale=scale))


def volume_files(path: Path) -> list[Path]:
    """Every file that holds a part of the volume."""
    parts = [row.path("file") for row in subvolume_rows(path)] if _is_table(path) else []
    with naming_the_file(path):
        return [file for part in (path, *parts) for file in formats.files_of_volume(part)]


def require_distinct(output: str | os.PathLike[str], *volumes: str) -> None:
    """Not even leave to overwrite replaces a scan with what was computed from it."""
    files = (file.resolve() for volume in volumes for file in volume_files(Path(volume)))
    if Path(output).resolve() in files:
        raise OutputError(f"{output} is also an input; choose another name for the output")


def _is_table(path: Path) -> bool:
    return path.suffix.lower() in tables.SUFFIXES
