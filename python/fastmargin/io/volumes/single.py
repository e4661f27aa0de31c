"""A volume that is one stored array: what is the same for every format."""

import threading
from pathlib import Path

import numpy as np

from fastmargin.io.failures import naming_the_file, version_of
from fastmargin.io.unfinished import check_unchanged
from fastmargin.io.volumes import formats
from fastmargin.io.volumes.base import Slab, Volume
from fastmargin.io.volumes.boxes import Box, extent
from fastmargin.io.volumes.copying import contiguous
from fastmargin.io.volumes.options import Options, settled
from fastmargin.io.volumes.staging import Staged
from fastmargin.io.volumes.stored import Stored, Voxels

_THIN_GRAIN = 4  # in B-scans: a slab then reads little more than it needs


class StoredVolume(Volume):
    def __init__(self, stored: Stored, options: Options) -> None:
        self._stored, self._threads = stored, options.threads
        self._axes, self.voxel_um, self.scale = settled(stored, options)
        self._order = [self._axes.index(axis) for axis in "yxz"]
        y, x, z = (stored.shape[axis] for axis in self._order)
        self.shape = y, x, z

    def _read(self, ys: slice, xs: slice) -> Slab:
        parts = {"y": ys, "x": xs, "z": slice(0, self.shape[2])}
        if 0 in (shape := extent(tuple(parts.values()))):
            return np.empty(shape, np.float32)
        voxels = self._read_box(tuple(parts[axis] for axis in self._axes)).transpose(self._order)
        has_whole_lines = voxels.flags.aligned and voxels.strides[2] == voxels.itemsize
        if voxels.dtype != np.float32 or not has_whole_lines:
            voxels = contiguous(voxels, np.float32, self._threads)
        return self._stored.rescale(voxels) if self._stored.rescale else voxels

    def _read_box(self, box: Box) -> Voxels:
        return self._stored.read(box)

    def close(self) -> None:
        """An array in memory holds nothing."""


class FileVolume(StoredVolume):
    source: str

    def __init__(self, source: str, options: Options) -> None:
        self.source = source
        self._lock = threading.Lock()
        self._staged: Staged | None = None
        with naming_the_file(source):
            path = Path(source).absolute()
            self._versions = {} if path.is_dir() else {path: version_of(path)}
            super().__init__(formats.open_stored(path, options), options)

    def _read_box(self, box: Box) -> Voxels:
        y = self._order[0]
        with self._lock, naming_the_file(self.source):
            for path, version in self._versions.items():
                check_unchanged(path, version)
            if self._stored.grain[y] <= _THIN_GRAIN and not self._stored.is_stream:
                return self._stored.read(box)
            self._staged = self._staged or Staged(self._stored, y)
            return self._staged.read(box)

    def close(self) -> None:
        with self._lock:
            if self._staged:
                self._staged.close()
            self._staged = None
