"""Volumes as OME-TIFF, written a slab at a time."""

import math
import os
from collections.abc import Iterable, Iterator, Sequence

import numpy as np
import tifffile
from numpy.typing import ArrayLike

from fastmargin.errors import InputError
from fastmargin.io.atomic import atomic_write
from fastmargin.io.volumes.base import Shape, Slab
from fastmargin.io.volumes.formats.tiff import description
from fastmargin.io.volumes.options import checked_scale, checked_voxel_um
from fastmargin.io.volumes.stored import sizes, three_axes

CLASSIC_TIFF_BYTES = 2**32 - 2**26  # the rest is for the pages' directories


def write_volume(
    path: str | os.PathLike[str],
    slabs: Iterable[ArrayLike],
    shape: Sequence[int],
    voxel_um: Sequence[float],
    *,
    scale: str | None = None,
    name: str = "",
) -> None:
    """Write float32 from slabs that follow one another along y, each rows × x × z.

    A page is a B-scan and a row is an A-scan. The file appears only once it is whole. With no
    `scale`, the values are linear.
    """
    shape = three_axes(shape)
    metadata: dict[str, object] = {
        "axes": "ZYX",
        "Name": name or "volume",
        "Description": description("yxz", checked_scale(scale or "linear")),
    }
    for axis, size_um in zip("ZYX", checked_voxel_um(voxel_um), strict=True):
        metadata |= {f"PhysicalSize{axis}": size_um, f"PhysicalSize{axis}Unit": "µm"}
    is_big = 4 * math.prod(shape) > CLASSIC_TIFF_BYTES
    pages = _pages(slabs, shape)
    with atomic_write(path) as file, tifffile.TiffWriter(file, bigtiff=is_big, ome=True) as tiff:
        tiff.write(
            pages, shape=shape, dtype=np.float32, photometric="minisblack", metadata=metadata
        )
        next(pages, None)  # a slab too many is an error, and the slabs' maker may have work left


def _pages(slabs: Iterable[ArrayLike], shape: Shape) -> Iterator[Slab]:
    rows = 0
    for each in slabs:
        slab = np.asarray(each, np.float32)
        if slab.shape[1:] != shape[1:] or rows + len(slab) > shape[0]:
            raise InputError(f"a slab of {sizes(slab.shape)} at y = {rows} misfits {sizes(shape)}")
        rows += len(slab)
        yield from map(np.ascontiguousarray, slab)
    if rows < shape[0]:
        raise InputError(f"the slabs end at y = {rows}, short of {sizes(shape)}")
