"""An array or a file behind one set of calls, and the kernel run over it slab by slab."""

import contextlib
import math
import os
import re
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from fastmargin.errors import InputError
from fastmargin.io.volumes import Volume, open_volume
from fastmargin.io.volumes.options import checked_axes, checked_scale, checked_voxel_um
from fastmargin.learning.progress import bar
from fastmargin.ops.arrays import Array, dtype_name, library
from fastmargin.ops.attenuation import Fitted, Rule, Wanted, as_float32, fit_rows, smoothing_reach

Source: TypeAlias = Array | Volume | str | os.PathLike[str]

SLAB_VOXELS = 1 << 26


@dataclass(frozen=True)
class Scan:
    shape: tuple[int, int, int]
    voxel_um: tuple[float, float, float]
    decibels: bool
    read: Callable[[slice], Array]  # rows, as stored
    array: Array = None  # the caller's, if the scan is one
    volume: Volume | None = None  # if it is not

    def b_scan(self, y: int) -> Array:
        """x × z, as stored but in float32."""
        return as_float32(self.read(slice(y, y + 1))[0])

    def linear(self, stored: NDArray[np.float32]) -> NDArray[np.float32]:
        if self.decibels:
            with np.errstate(over="ignore"):
                return np.asarray(np.exp(stored * np.float32(math.log(10) / 10)))
        if np.count_nonzero(stored < 0) > 0.01 * stored.size:
            raise InputError(
                "the volume has negative values, which a linear intensity cannot be; "
                'if it is in decibels, pass scale="db" (--scale db)'
            )
        return stored


def spread(length: int, count: int) -> list[int]:
    """The middles of up to `count` equal parts."""
    count = min(count, length)
    return [(2 * part + 1) * length // (2 * count) for part in range(count)]


@contextlib.contextmanager
def opened(
    source: Source,
    voxel_um: Sequence[float] | None,
    scale: str | None,
    axes: str | None = None,
    dataset: str | None = None,
    threads: int | None = None,
) -> Iterator[Scan]:
    """An array is linear unless `scale` is "db". A volume that the caller opened stays open."""
    if hasattr(source, "__dlpack__"):
        if dataset is not None:
            raise InputError("dataset= is for files")
        yield _array_scan(_in_order(source, axes), voxel_um, scale)
        return
    if not isinstance(source, str | os.PathLike | Volume):
        raise InputError(f"expected an array, a path or a Volume, not {type(source).__name__}")
    volume = open_volume(
        source, voxel_um=voxel_um, scale=scale, axes=axes, dataset=dataset, threads=threads
    )
    with contextlib.nullcontext() if volume is source else volume:
        yield Scan(volume.shape, volume.voxel_um, volume.scale == "db", volume.read, volume=volume)


def _in_order(array: Array, axes: str | None) -> Array:
    """A view that is (y, x, z)."""
    library(array)
    if axes is None:
        return array
    if len(axes := checked_axes(axes)) != array.ndim:
        raise InputError(f"the axes {axes} do not fit an array of shape {tuple(array.shape)}")
    if array.ndim == 2:
        array, axes = array[None], f"y{axes}"
    order = [axes.index(axis) for axis in "yxz"]
    return array.permute(order) if hasattr(array, "permute") else array.transpose(order)


def _array_scan(array: Array, voxel_um: Sequence[float] | None, scale: str | None) -> Scan:
    if array.ndim != 3 or 0 in array.shape:
        raise InputError(
            f"the volume must be (y, x, z), not of shape {tuple(array.shape)}; "
            'for a B-scan whose rows are depths, pass axes="zx"'
        )
    if not re.fullmatch(r"(b?float|u?int)\d+|[<>][fiu]\d+", dtype_name(array)):
        raise InputError(f"the volume must hold real intensities, not {dtype_name(array)}")
    if voxel_um is None:
        raise InputError("an array needs voxel_um: the voxel's size in y, x and z, with z in air")
    if isinstance(array, np.ma.MaskedArray):
        array = np.ma.filled(array.astype(np.float32), np.nan)
    decibels = checked_scale(scale or "linear") == "db"
    return Scan(tuple(array.shape), checked_voxel_um(voxel_um), decibels, array.__getitem__, array)


def slabs(
    scan: Scan, rule: Rule, wanted: Wanted, threads: int | None, progress: bool | None
) -> Generator[Fitted, None, None]:
    """Results for a few rows at a time. The next are read and fitted while the caller has these."""
    height, width, depth = scan.shape
    reach, step = smoothing_reach(scan.voxel_um[0]), max(1, SLAB_VOXELS // (width * depth))

    def fit(top: int) -> Fitted:
        first, end = max(0, top - reach), min(top + step, height)
        values = scan.read(slice(first, min(end + reach, height)))
        return fit_rows(values, rule, wanted, range(top - first, end - first), threads=threads)

    with (
        ThreadPoolExecutor(1, "fastmargin-oct") as worker,
        bar(None, "attenuation", progress, total=height, unit="B-scan") as shown,
    ):
        coming = worker.submit(fit, 0)
        for top in range(0, height, step):
            slab = coming.result()
            if top + step < height:
                coming = worker.submit(fit, top + step)
            yield slab
            shown.update(len(slab.surface))


def whole(
    scan: Scan, rule: Rule, wanted: Wanted, threads: int | None, progress: bool | None
) -> Fitted:
    if scan.array is not None:
        return fit_rows(scan.array, rule, wanted, threads=threads)
    height, width, depth = scan.shape
    out = Fitted.empty(np.empty, wanted, height, width, depth)
    top = 0
    for slab in slabs(scan, rule, wanted, threads, progress):
        rows = slice(top, top := top + len(slab.surface))
        for name, part in vars(slab).items():
            if part is not None:
                getattr(out, name)[np.s_[:, rows] if name.startswith("layer") else rows] = part
    return out
