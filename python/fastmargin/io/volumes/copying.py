"""Voxels from one order in memory to another, on several threads."""

from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

import numpy as np
from numpy.typing import DTypeLike

from fastmargin.io.volumes.boxes import Box, all_of, cells, extent
from fastmargin.io.volumes.options import Options
from fastmargin.io.volumes.stored import Voxels

_TILE = 128
_CACHED_VOXELS = 2**18
_VOXELS_A_THREAD = 2**20

T = TypeVar("T")


def on_threads(work: Callable[[T], None], jobs: Iterable[T], threads: int) -> None:
    if threads <= 1:
        list(map(work, jobs))
        return
    with ThreadPoolExecutor(threads, "fastmargin-decode") as pool:
        list(pool.map(work, jobs))


def contiguous(voxels: Voxels, dtype: DTypeLike, threads: int = 1) -> Voxels:
    """In C order."""
    if _fastest_axis(voxels) == 2:
        return np.require(voxels, dtype, ["C", "A"])
    result = np.empty(voxels.shape, dtype)
    _copy(voxels, result, min(threads, voxels.size // _VOXELS_A_THREAD))
    return result


def stacked(plane: Callable[[int], Voxels], box: Box, dtype: DTypeLike, options: Options) -> Voxels:
    """A box of planes that are read one by one. B-scans are turned while they are in the cache."""
    count, rows, columns = extent(box)
    if options.axes == "yzx":
        voxels = np.empty((count, columns, rows), dtype).swapaxes(1, 2)
    else:
        voxels = np.empty((count, rows, columns), dtype)

    def fill(index: int) -> None:
        _copy(plane(box[0].start + index)[None, box[1], box[2]], voxels[index : index + 1])

    on_threads(fill, range(count), min(options.threads, count))
    return voxels


def _copy(source: Voxels, target: Voxels, threads: int = 1) -> None:
    """NumPy would transpose a line at a time, and miss the cache at every voxel."""
    axes = {_fastest_axis(source), _fastest_axis(target)}
    tile = [_TILE if axis in axes else 4 for axis in range(3)]
    if len(axes) == 1 or source.size <= _CACHED_VOXELS:
        tile = list(source.shape)
    boxes, shares = list(cells(tile, all_of(source.shape))), max(1, threads)

    def copy(share: int) -> None:
        for box in boxes[len(boxes) * share // shares : len(boxes) * (share + 1) // shares]:
            target[box] = source[box]

    on_threads(copy, range(shares), threads)


def _fastest_axis(voxels: Voxels) -> int:
    return min(range(3), key=lambda axis: (voxels.shape[axis] == 1, abs(voxels.strides[axis])))
