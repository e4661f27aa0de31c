"""An array that lies in a file as it would in memory."""

import bisect
import math
import mmap
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastmargin.errors import InputError
from fastmargin.io.failures import damaged
from fastmargin.io.unfinished import has_unwritten_space
from fastmargin.io.volumes.boxes import Box, extent
from fastmargin.io.volumes.stored import BLOCK_BYTES, Stored, Voxels, three_axes

_ABRUPT_SHARE = 1 / 8  # of a plane's voxels
_SOONER_READ_BYTES = 2**21  # than mapped, faulted in and unmapped
_MOST_WINDOWS = 256  # each holds a file descriptor, and a caller may keep them all


def mapped(path: Path, start: int, stop: int) -> NDArray[np.uint8]:
    if stop - start <= _SOONER_READ_BYTES:
        return np.fromfile(path, np.uint8, stop - start, offset=start)
    head = start - start % mmap.ALLOCATIONGRANULARITY
    with path.open("rb") as file:
        window = mmap.mmap(file.fileno(), stop - head, access=mmap.ACCESS_READ, offset=head)
    return np.frombuffer(window, np.uint8, offset=start - head)


def raw_array(path: Path, offset: int, shape: Sequence[int], dtype: np.dtype[Any]) -> Stored:
    """Each read maps its own window, so pages stay resident only while the result is kept."""
    shape = three_axes(shape)
    plane_bytes = math.prod(shape[1:]) * dtype.itemsize
    end = offset + shape[0] * plane_bytes
    if (missing := end - path.stat().st_size) > 0:
        raise damaged(f"{missing:,} bytes are missing")

    def planes(first: int, last: int) -> Voxels:
        window = mapped(path, offset + first * plane_bytes, offset + last * plane_bytes)
        return window.view(dtype).reshape(-1, *shape[1:])

    def read(box: Box) -> Voxels:
        first, last = box[0].start, box[0].stop
        is_wide = 2 * math.prod(extent(box)[1:]) >= math.prod(shape[1:])
        if is_wide and (last - first) * _MOST_WINDOWS >= shape[0]:
            return planes(first, last)[:, box[1], box[2]]
        # The system maps more than is touched, so a thin box is gathered a window at a time.
        voxels, step = np.empty(extent(box), dtype), max(1, BLOCK_BYTES // plane_bytes)
        for top in range(first, last, step):
            voxels[top - first :][:step] = planes(top, min(top + step, last))[:, box[1], box[2]]
        return voxels

    stored = Stored(shape, dtype, read, grain=(1, 1, shape[2]))
    if has_unwritten_space(path, offset, end) or _ends_in_zero_fill(planes, shape[0]):
        raise InputError(
            "part of the file was never written, so its writer has crashed or is still at work; "
            "if that part is meant to be zeros, save the volume compressed"
        )
    return stored


def _ends_in_zero_fill(planes: Callable[[int, int], Voxels], count: int) -> bool:
    """Whether data stops abruptly before the last plane, with no padding at the first.

    A signal that is clipped to 0 fades with depth.
    """

    def is_blank(index: int) -> bool:
        return not planes(index, index + 1).view(np.uint8).any()

    if count == 1 or not is_blank(count - 1) or is_blank(0):
        return False
    whole = max(0, bisect.bisect_left(range(count), True, key=is_blank) - 2)  # the next may be cut
    plane = planes(whole, whole + 1)
    return bool(np.count_nonzero(plane) >= _ABRUPT_SHARE * plane.size)
