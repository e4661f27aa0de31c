"""Subvolumes side by side, as one volume.

Each A-scan comes whole from one subvolume. A blend of two, or a splice in depth, would turn their
differences in focus and gain into a slope, which reads as attenuation.
"""

import os
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from fastmargin.errors import InputError
from fastmargin.io.problems import Problems
from fastmargin.io.tables import Row, read_table
from fastmargin.io.volumes.base import Slab, Volume
from fastmargin.io.volumes.options import Options
from fastmargin.io.volumes.single import FileVolume
from fastmargin.io.volumes.stored import sizes, three_axes

MAX_SUBVOLUMES = 400
_UM_PER = {"um": 1.0, "mm": 1000.0}
_POSITIONS = [f"{axis}_{unit}" for axis in "yxz" for unit in _UM_PER]
_LEAST_SHARE = 0.1  # less, of a subvolume or of the whole, means positions in another unit


def subvolume_rows(table: Path) -> list[Row]:
    rows = read_table(table, ("file",), _POSITIONS)
    if not 0 < len(rows) <= MAX_SUBVOLUMES:
        raise InputError(f"{table}: it must list 1 to {MAX_SUBVOLUMES} subvolumes, not {len(rows)}")
    return rows


class StitchedVolume(Volume):
    def __init__(self, source: str, options: Options) -> None:
        self.source = source
        rows = subvolume_rows(Path(source))
        positions_um = _positions_um(rows)
        self._tiles = _open_tiles(rows, options)
        first = self._tiles[0]
        self.voxel_um, self.scale = first.voxel_um, first.scale
        corners = np.rint((positions_um - positions_um.min(axis=0)) / first.voxel_um[:2])
        ends = corners + [tile.shape[:2] for tile in self._tiles]
        if (ends - corners).prod(axis=1).sum() < _LEAST_SHARE * ends.max(axis=0).prod():
            raise InputError(f"{source}: the subvolumes lie far apart; check the positions' unit")
        self.shape = three_axes((*ends.max(axis=0).astype(int).tolist(), first.shape[2]))
        self._corners = corners.astype(int).tolist()
        self._owners = self._nearest_centres()
        counts = np.bincount(self._owners.ravel() + 1, minlength=len(rows) + 1)[1:]
        for row, tile, count in zip(rows, self._tiles, counts, strict=True):
            if count < _LEAST_SHARE * tile.shape[0] * tile.shape[1]:
                raise row.error("other subvolumes hide this one; check its position and the unit")

    def _nearest_centres(self) -> NDArray[np.int16]:
        """For each A-scan, the subvolume that holds it nearest its centre; -1 where none does."""
        owners = np.full(self.shape[:2], -1, np.int16)
        nearest = np.full(self.shape[:2], np.inf, np.float32)
        for index, (tile, (y, x)) in enumerate(zip(self._tiles, self._corners, strict=True)):
            down, across = (np.arange(n, dtype=np.float32) - (n - 1) / 2 for n in tile.shape[:2])
            distance = down[:, None] ** 2 + across**2
            place = np.s_[y : y + len(down), x : x + len(across)]
            owners[place][distance < nearest[place]] = index
            np.minimum(nearest[place], distance, out=nearest[place])
        return owners

    def _read(self, ys: slice, xs: slice) -> Slab:
        owners = self._owners[ys, xs]
        slab = np.empty((*owners.shape, self.shape[2]), np.float32)
        slab[owners < 0] = np.nan
        for index in np.unique(owners[owners >= 0]):
            owned = owners == index
            rows, columns = (np.flatnonzero(owned.any(axis=axis)) for axis in (1, 0))
            place = np.s_[rows[0] : rows[-1] + 1, columns[0] : columns[-1] + 1]
            y, x = np.subtract((ys.start, xs.start), self._corners[index])
            voxels = self._tiles[index].read(
                slice(y + rows[0], y + rows[-1] + 1), slice(x + columns[0], x + columns[-1] + 1)
            )
            chosen = ... if owned[place].all() else owned[place]
            slab[place][chosen] = voxels[chosen]
        return slab

    def close(self) -> None:
        for tile in self._tiles:
            tile.close()


def _positions_um(rows: list[Row]) -> NDArray[np.float64]:
    """The y and x of each subvolume's first A-scan."""
    filled = [name for name in _POSITIONS if any(row.cells[name] for row in rows)]
    if [name[0] for name in filled] not in (list("yx"), list("yxz")):
        raise InputError(
            f"{rows[0].table}: a table of subvolumes needs the columns file, x_um and y_um, or "
            "file, x_mm and y_mm"
        )
    positions = []
    with Problems() as problems:
        for row in rows:
            with problems.noted():
                positions.append([row.number(name) * _UM_PER[name[2:]] for name in filled])
    for row, position in zip(rows, positions, strict=True):
        if position[2:] != positions[0][2:]:
            raise row.error(
                "its z differs from the first subvolume's, and a shift in depth would misplace "
                "the focus and roll-off; process it on its own"
            )
    return np.array(positions)[:, :2]


def _open_tiles(rows: list[Row], options: Options) -> list[Volume]:
    tiles: dict[Path, Volume] = {}
    with Problems() as problems:
        for row in rows:
            with problems.noted():
                path = row.path("file").resolve()
                if path in tiles:
                    raise row.error(f"{row.cells['file']} is listed twice")
                tiles[path] = _open_tile(row, path, options, next(iter(tiles.values()), None))
    return list(tiles.values())


def _open_tile(row: Row, path: Path, options: Options, first: Volume | None) -> Volume:
    try:
        tile = FileVolume(os.fspath(path), options)
    except InputError as error:
        raise row.error(str(error)) from error
    first = first or tile
    is_alike = (tile.shape[2], tile.scale) == (first.shape[2], first.scale)
    if not is_alike or not np.allclose(tile.voxel_um, first.voxel_um, rtol=1e-3):
        raise row.error(f"it has {_sampling(tile)}, but the first has {_sampling(first)}")
    return tile


def _sampling(tile: Volume) -> str:
    return f"{tile.shape[2]} depths, voxels of {sizes(tile.voxel_um)} µm and the scale {tile.scale}"
