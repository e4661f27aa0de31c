"""What the pipelines need of a volume, wherever its voxels are."""

from abc import ABC, abstractmethod
from typing import Literal, Self, TypeAlias

import numpy as np
from numpy.typing import NDArray

from fastmargin.errors import InputError

Scale: TypeAlias = Literal["db", "linear"]
Shape: TypeAlias = tuple[int, int, int]
Spacing: TypeAlias = tuple[float, float, float]
Slab: TypeAlias = NDArray[np.float32]


class Volume(ABC):
    """B-scans along y, A-scans along x, and depth along z."""

    shape: Shape  # y, x, z
    voxel_um: Spacing  # y, x, z; depth is in air
    scale: Scale
    source: str | None = None  # the file's path, as the caller gave it

    def read(self, ys: slice, xs: slice = slice(None)) -> Slab:
        """Whole A-scans as y × x × z, on the volume's own scale, with NaN where there is no data.

        The result may be read-only or strided. It outlives the volume, and holds memory only
        while it is kept. Any thread may read, in any order.
        """
        return self._read(_span(ys, self.shape[0]), _span(xs, self.shape[1]))

    @abstractmethod
    def _read(self, ys: slice, xs: slice) -> Slab:
        """The slices state their start and stop, which lie within the volume."""

    @abstractmethod
    def close(self) -> None:
        """Release files and temporary space. A later read takes them again."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


def _span(part: slice, size: int) -> slice:
    if not isinstance(part, slice) or part.step not in (None, 1):
        raise InputError(f"a volume is read by slices with a step of 1, not {part!r}")
    start, stop, _ = part.indices(size)
    return slice(start, max(start, stop))
