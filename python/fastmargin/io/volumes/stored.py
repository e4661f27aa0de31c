"""What each format's reader says about a file."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from fastmargin.errors import InputError
from fastmargin.io.volumes.base import Scale, Shape
from fastmargin.io.volumes.boxes import Box

MAX_SIDE = 100_000
MAX_VOXELS = 200_000_000_000
BLOCK_BYTES = 32 * 2**20  # held or mapped at a time, beside the slab itself
_MOST_LISTED = 12

Voxels: TypeAlias = NDArray[Any]


@dataclass(frozen=True)
class Stored:
    """An array as it lies in its file: every triple runs from the slowest axis to the fastest."""

    shape: Shape
    dtype: np.dtype[Any]
    read: Callable[[Box], Voxels]
    grain: Shape = (1, 1, 1)  # a box costs as much as all the grains that it touches
    is_stream: bool = False  # boxes must follow one another, from the first to the last
    is_fortran: bool = False  # the format's own programs list the axes from the fastest
    axes: str | None = None
    spacing_um: Sequence[float] | None = None
    scale: Scale | None = None
    rescale: Callable[[Voxels], Voxels] | None = None  # from stored numbers to values

    def __post_init__(self) -> None:
        if self.dtype.kind == "c" or self.dtype.names == ("real", "imag"):
            raise InputError("the values are complex; save their squared magnitude")
        if self.dtype.kind not in "iuf":
            raise InputError(f"the values are {self.dtype}, not numbers")


def kept_axes(shape: Sequence[int]) -> list[int]:
    """The axes of a volume or of one B-scan, without any further ones of length 1."""
    axes = list(range(len(shape)))
    for axis in reversed(range(len(shape))):
        if shape[axis] == 1 and len(axes) > 3:
            axes.remove(axis)
    if len(axes) not in (2, 3) or min(shape) < 1:
        raise InputError(f"an array of shape {tuple(shape)} is not a volume or a B-scan")
    if max(shape) > MAX_SIDE or math.prod(shape) > MAX_VOXELS:
        raise InputError(
            f"{sizes(shape)} is over the size limit of {MAX_SIDE:,} voxels a side and "
            f"{MAX_VOXELS:,} in all"
        )
    return axes


def three_axes(shape: Sequence[int]) -> Shape:
    *_, slow, middle, fast = 1, *(int(shape[axis]) for axis in kept_axes(shape))
    return slow, middle, fast


def sizes(shape: Sequence[float]) -> str:
    return " × ".join(f"{size:g}" for size in shape)


def choose_dataset(shapes: Mapping[str, Sequence[int]], dataset: str | None) -> str:
    """The named array, or else the only volume, or else the only B-scan."""
    if dataset is not None:
        if (name := dataset.strip("/")) not in shapes:
            raise InputError(f"there is no array {dataset!r}; the file holds {_listing(shapes)}")
        return name
    ranks = {name: sum(size > 1 for size in shape) for name, shape in shapes.items()}
    names = [name for name, rank in ranks.items() if rank >= 3]
    names = names or [name for name, rank in ranks.items() if rank == 2]
    if not names:
        raise InputError(f"there is no volume; the file holds {_listing(shapes)}")
    if len(names) > 1:
        raise several_arrays(shapes)
    return names[0]


def several_arrays(shapes: Mapping[str, Sequence[int]]) -> InputError:
    return InputError(f"the file holds {_listing(shapes)}; choose one with dataset= or --dataset")


def _listing(shapes: Mapping[str, Sequence[int]]) -> str:
    listed = [f"{name} ({sizes(shape)})" for name, shape in list(shapes.items())[:_MOST_LISTED]]
    more = " and more" if len(shapes) > _MOST_LISTED else ""
    return ", ".join(listed) + more or "no plain array of numbers"
