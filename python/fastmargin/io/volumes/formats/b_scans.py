"""A folder with a TIFF for each plane, in the order of their numbers."""

import functools
import itertools
import re
from pathlib import Path

import numpy as np

from fastmargin.errors import InputError
from fastmargin.io.failures import naming_the_file
from fastmargin.io.paths import files_of
from fastmargin.io.volumes.boxes import all_of
from fastmargin.io.volumes.copying import stacked
from fastmargin.io.volumes.formats import tiff
from fastmargin.io.volumes.options import Options
from fastmargin.io.volumes.stored import Stored, Voxels, sizes, three_axes


def b_scan_files(folder: Path) -> list[Path]:
    files = [file for file in files_of(folder) if file.suffix.lower() in (".tif", ".tiff")]
    if not (files := [file for file in files if file.parent == folder]):
        raise InputError("the folder holds no TIFF file")
    return files


def open_stored(path: Path, options: Options) -> Stored:
    files, planes = b_scan_files(path), []
    _check_numbering([file.stem for file in files])
    for file in files:
        with naming_the_file(file.name):
            planes.append(plane := tiff.open_stored(file, options))
            if plane.shape != (1, *planes[0].shape[1:]) or plane.dtype != planes[0].dtype:
                raise InputError(
                    f"it holds {sizes(plane.shape)} of {plane.dtype}, where one plane of "
                    f"{sizes(planes[0].shape[1:])} of {planes[0].dtype} belongs"
                )

    dtype = np.dtype(np.float32) if any(plane.rescale for plane in planes) else planes[0].dtype
    shape = three_axes((len(files), *planes[0].shape[1:]))

    def values_of(index: int) -> Voxels:
        plane = planes[index]
        with naming_the_file(files[index].name):
            values: Voxels = plane.read(all_of(plane.shape))[0]
        return plane.rescale(values) if plane.rescale else values

    read = functools.partial(stacked, values_of, dtype=dtype, options=options)
    return Stored(shape, dtype, read, (1, *shape[1:]))


def _check_numbering(names: list[str]) -> None:
    """Names must differ in one number, which counts in even steps."""
    first_step = None
    for before, after in itertools.pairwise(names):
        pieces = (re.split(r"(\d+)", name.casefold()) for name in (before, after))
        changes = [
            pair for pair in itertools.zip_longest(*pieces, fillvalue="") if len(set(pair)) > 1
        ]
        if len(changes) != 1 or not all(map(str.isdecimal, changes[0])):
            raise InputError(f"{before} and {after} are not named as planes of one volume")
        step = int(changes[0][1]) - int(changes[0][0])
        first_step = first_step or step
        if step != first_step or not step:
            raise InputError(
                f"the numbering is uneven up to {after}; is a plane missing or doubled?"
            )
