"""A temporary copy that slabs can be read from, for a file that would be read whole for each."""

import math
import shutil
import tempfile
from collections.abc import Iterator

import numpy as np

from fastmargin.errors import InputError
from fastmargin.io.volumes.boxes import Box, all_of, cells, extent, overlap, within
from fastmargin.io.volumes.copying import contiguous
from fastmargin.io.volumes.stored import BLOCK_BYTES, Stored, Voxels


class Staged:
    """The file, read once in blocks. Each block is kept with the axis `y` as its slowest."""

    def __init__(self, stored: Stored, y: int) -> None:
        self._dtype, self._y = stored.dtype, y
        self._blocks: list[tuple[Box, int]] = []
        needed, folder = math.prod(stored.shape) * stored.dtype.itemsize, tempfile.gettempdir()
        if needed > (free := shutil.disk_usage(folder).free):
            raise InputError(
                f"reading it needs {needed / 1e9:.1f} GB of temporary space, and {folder} has "
                f"{free / 1e9:.1f}; set TMPDIR to a larger disk"
            )
        self._file = tempfile.TemporaryFile()  # noqa: SIM115 (it lives until close)
        try:
            for box in _blocks(stored):
                self._blocks.append((box, self._file.tell()))
                block = contiguous(np.moveaxis(stored.read(box), y, 0), stored.dtype)
                self._file.write(block.reshape(-1).view(np.uint8).data)
        except BaseException:
            self.close()
            raise

    def read(self, box: Box) -> Voxels:
        wanted = self._y_first(box)
        slab = np.empty(extent(wanted), self._dtype)
        for held, offset in self._blocks:
            held = self._y_first(held)
            shared = overlap(wanted, held)
            if min(extent(shared)) <= 0:
                continue
            rows = np.empty((extent(shared)[0], *extent(held)[1:]), self._dtype)
            self._file.seek(offset + (shared[0].start - held[0].start) * rows[0].nbytes)
            self._file.readinto(rows.reshape(-1).view(np.uint8).data)
            slab[within(shared, wanted)] = rows[:, *within(shared, held)[1:]]
        return np.moveaxis(slab, 0, self._y)

    def close(self) -> None:
        self._file.close()

    def _y_first(self, box: Box) -> Box:
        return box[self._y], *box[: self._y], *box[self._y + 1 :]


def _blocks(stored: Stored) -> Iterator[Box]:
    """Whole grains, in the file's order."""
    block = list(stored.grain)
    for axis in (2, 1, 0):
        fits = BLOCK_BYTES // (math.prod(block) * stored.dtype.itemsize)
        block[axis] = min(block[axis] * max(1, fits), stored.shape[axis])
    whole = all_of(stored.shape)
    return (overlap(cell, whole) for cell in cells(block, whole))
