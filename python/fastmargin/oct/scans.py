"""An array or a file behind one set of calls, and the kernel run over it slab by slab."""

import contextlib
import math
import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, fields
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from fastmargin.errors import InputError
from fastmargin.ops.arrays import Array, dtype_name, library
from fastmargin.ops.attenuation import Fitted, Rule, Wanted, fit_rows, smoothing_reach

if TYPE_CHECKING:
    from fastmargin.io.volumes import Volume

Source: TypeAlias = "Array | Volume | str | os.PathLike[str]"

SLAB_VOXELS = 1 << 26


@dataclass(frozen=True)
class Scan:
    shape: tuple[int, int, int]
    voxel_um: tuple[float, float, float]
    decibels: bool
    read: Callable[[slice], Array]  # rows, as stored
    array: Array = None  # the caller's, if the scan is one


@contextlib.contextmanager
def opened(source: Source, voxel_um: Sequence[float] | None, scale: str | None) -> Iterator[Scan]:
    """An array is linear unless `scale` is "db". A volume that the caller opened stays open."""
    if hasattr(source, "__dlpack__"):
        yield _array_scan(source, voxel_um, scale)
        return
    from fastmargin.io.volumes import Volume, open_volume

    if not isinstance(source, str | os.PathLike | Volume):
        raise InputError(f"expected an array, a path or a Volume, not {type(source).__name__}")
    volume = open_volume(source, voxel_um=voxel_um, scale=scale)
    with contextlib.nullcontext() if volume is source else volume:
        yield Scan(volume.shape, volume.voxel_um, volume.scale == "db", volume.read)


def _array_scan(array: Array, voxel_um: Sequence[float] | None, scale: str | None) -> Scan:
    library(array)
    if array.ndim != 3 or 0 in array.shape:
        raise InputError(
            f"the volume must be (y, x, z), not of shape {tuple(array.shape)}; "
            "a B-scan whose rows are depths is `image.T[None]`"
        )
    if not dtype_name(array.dtype.type(0) if isinstance(array, np.ndarray) else array).startswith(
        ("float", "bfloat", "int", "uint")
    ):
        raise InputError(f"the volume must hold real intensities, not {dtype_name(array)}")
    if isinstance(array, np.ma.MaskedArray):
        array = array.astype(np.float32).filled(np.nan)
    if scale not in (None, "linear", "db"):
        raise InputError(f'scale must be "linear" or "db", not {scale!r}')
    try:
        y, x, z = map(float, () if voxel_um is None else voxel_um)
    except (TypeError, ValueError):
        y = x = z = math.nan
    if not all(0 < side < math.inf for side in (y, x, z)):
        raise InputError(
            f"voxel_um must be the voxel's size in y, x and z, with z in air, not {voxel_um!r}"
        )
    return Scan(tuple(array.shape), (y, x, z), scale == "db", array.__getitem__, array)


def slabs(
    scan: Scan, rule: Rule, wanted: Wanted, threads: int | None, progress: bool | None
) -> Iterator[Fitted]:
    """Results for a few rows at a time. The next are read and fitted while the caller has these."""
    from tqdm import tqdm

    height, width, depth = scan.shape
    reach, step = smoothing_reach(scan.voxel_um[0]), max(1, SLAB_VOXELS // (width * depth))

    def fit(top: int) -> Fitted:
        first, end = max(0, top - reach), min(top + step, height)
        values = scan.read(slice(first, min(end + reach, height)))
        return fit_rows(values, rule, wanted, range(top - first, end - first), threads=threads)

    hidden = None if progress is None else not progress
    with (
        ThreadPoolExecutor(1, "fastmargin-oct") as worker,
        tqdm(desc="attenuation", total=height, unit="B-scan", disable=hidden) as bar,
    ):
        coming = worker.submit(fit, 0)
        for top in range(0, height, step):
            slab = coming.result()
            if top + step < height:
                coming = worker.submit(fit, top + step)
            yield slab
            bar.update(len(slab.surface))


def whole(
    scan: Scan, rule: Rule, wanted: Wanted, threads: int | None, progress: bool | None
) -> Fitted:
    if scan.array is not None:
        return fit_rows(scan.array, rule, wanted, threads=threads)
    out: dict[str, Any] = dict.fromkeys(field.name for field in fields(Fitted))
    top = 0
    for slab in slabs(scan, rule, wanted, threads, progress):
        for name, part in vars(slab).items():
            if part is None:
                continue
            lead = part.shape[:1] if name.startswith("layer") else ()  # the axes before y
            if top == 0:
                shape = (*lead, scan.shape[0], *part.shape[len(lead) + 1 :])
                out[name] = np.empty(shape, part.dtype)
            np.moveaxis(out[name], len(lead), 0)[top : top + len(slab.surface)] = np.moveaxis(
                part, len(lead), 0
            )
        top += len(slab.surface)
    return Fitted(**out)
