"""Where voxels lie in the patient. Positions are DICOM's LPS, in mm."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from fastmargin.errors import InputError

MAX_VOXELS = 2**29  # of one volume, such as 1,024 × 1,024 × 512
_SAME_PLACE = 0.1  # of a voxel


@dataclass(frozen=True, eq=False)
class Grid:
    shape: tuple[int, ...]  # slices, rows, columns
    steps_mm: NDArray[np.float64]  # a row for each axis: the way to the next voxel
    origin_mm: NDArray[np.float64]  # the centre of the first voxel

    @property
    def spacing_mm(self) -> NDArray[np.float64]:
        """Rounded, since formats keep different numbers of digits."""
        return np.asarray(np.linalg.norm(self.steps_mm, axis=1).round(4))

    def position_mm(self, index: ArrayLike) -> NDArray[np.float64]:
        return np.asarray(np.asarray(index) @ self.steps_mm + self.origin_mm)

    def index(self, position_mm: ArrayLike) -> NDArray[np.float64]:
        return np.asarray((np.asarray(position_mm) - self.origin_mm) @ np.linalg.inv(self.steps_mm))

    def matches(self, other: "Grid") -> bool:
        corners = np.array(list(itertools.product(*((0, size) for size in self.shape))))
        moved = np.abs(self.index(other.position_mm(corners)) - corners).max()
        return self.shape == other.shape and bool(moved < _SAME_PLACE)


@dataclass(frozen=True, eq=False)
class Volumes:
    """Slices run towards the head, rows towards the back, columns towards the patient's left."""

    voxels: tuple[NDArray[Any], ...]  # phases, or layers of a mask
    grid: Grid


def upright(voxels: Sequence[NDArray[Any]], steps_mm: ArrayLike, origin_mm: ArrayLike) -> Volumes:
    """Views of the volumes, with their axes swapped and flipped to lie nearest to axial."""
    steps, origin = np.array(steps_mm, np.float64), np.array(origin_mm, np.float64)
    if not np.isfinite([*steps, origin]).all() or abs(np.linalg.det(steps)) < 1e-9:
        raise InputError("its orientation or spacing is missing or zero")
    if voxels[0].dtype.kind not in "biuf":
        raise InputError("its voxels must be real numbers, not complex ones or colours")
    directions = np.abs(steps / np.linalg.norm(steps, axis=1, keepdims=True))
    order = max(itertools.permutations(range(3)), key=lambda p: directions[p, (2, 1, 0)].sum())
    steps, shape = steps[list(order)], tuple(voxels[0].shape[axis] for axis in order)
    backwards = [axis for axis in range(3) if steps[axis, 2 - axis] < 0]
    for axis in backwards:
        origin += (shape[axis] - 1) * steps[axis]
        steps[axis] *= -1
    views = tuple(np.flip(volume.transpose(order), tuple(backwards)) for volume in voxels)
    return Volumes(views, Grid(shape, steps, origin))


def check_size(shape: Sequence[int]) -> None:
    if math.prod(map(int, shape)) > MAX_VOXELS:
        raise InputError(f"too large: a volume may have at most {MAX_VOXELS:,} voxels")


def joined(phases: Sequence[Volumes]) -> Volumes:
    for number, phase in enumerate(phases[1:], 2):
        if not phases[0].grid.matches(phase.grid):
            raise InputError(
                f"phase {number} is not on the grid of the first: slices are missing from one, or "
                "the field of view moved"
            )
    return Volumes(tuple(each for phase in phases for each in phase.voxels), phases[0].grid)
