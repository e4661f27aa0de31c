"""Volumes as OME-TIFF, written a slab at a time."""

import math
import os
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import imagecodecs
import numpy as np
import tifffile
from numpy.typing import ArrayLike

from fastmargin.errors import InputError
from fastmargin.io.atomic import atomic_write
from fastmargin.io.volumes.base import Shape, Slab
from fastmargin.io.volumes.formats.tiff_dialects import description
from fastmargin.io.volumes.options import checked_scale, checked_voxel_um
from fastmargin.io.volumes.stored import sizes, three_axes

CLASSIC_TIFF_BYTES = 2**32 - 2**26  # the rest is for the pages' directories
STRIP_ROWS = 64


def write_volume(
    path: str | os.PathLike[str],
    slabs: Iterable[ArrayLike],
    shape: Sequence[int],
    voxel_um: Sequence[float],
    *,
    scale: str | None = None,
    name: str = "",
    compress: bool = False,
) -> None:
    """Write float32 from slabs that follow one another along y, each rows × x × z.

    A page is a B-scan and a row is an A-scan. The file appears only once it is whole. With no
    `scale`, the values are linear. `compress` is lossless, and worth its time only where values
    repeat.
    """
    shape = three_axes(shape)
    metadata: dict[str, object] = {
        "axes": "ZYX",
        "Name": name or "volume",
        "Description": description("yxz", checked_scale(scale or "linear")),
    }
    for axis, size_um in zip("ZYX", checked_voxel_um(voxel_um), strict=True):
        metadata |= {f"PhysicalSize{axis}": size_um, f"PhysicalSize{axis}Unit": "µm"}
    # Deflate's fastest level can add an eighth to values that do not repeat.
    is_big = (4.5 if compress else 4) * math.prod(shape) > CLASSIC_TIFF_BYTES
    pages = _pages(slabs, shape)
    strips: dict[str, Any] = {"compression": "zlib", "rowsperstrip": STRIP_ROWS} if compress else {}
    with atomic_write(path) as file, tifffile.TiffWriter(file, bigtiff=is_big, ome=True) as tiff:
        tiff.write(
            _deflated(pages) if compress else pages,
            shape=shape,
            dtype=np.float32,
            photometric="minisblack",
            metadata=metadata,
            **strips,
        )
        next(pages, None)  # a slab too many is an error, and the slabs' maker may have work left


def _deflated(pages: Iterator[Slab]) -> Iterator[bytes]:
    """zlib-ng packs repeated values four times as fast as the encoder that tifffile picks."""
    for page in pages:
        for top in range(0, len(page), STRIP_ROWS):
            strip: Any = page[top : top + STRIP_ROWS]
            yield bytes(imagecodecs.zlibng_encode(strip, level=1))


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
