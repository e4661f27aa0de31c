"""The cells of an image."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from fastmargin import _core
from fastmargin.errors import InputError
from fastmargin.ops.arrays import whole_number

MAX_CELLS = 2**28


@dataclass(frozen=True, eq=False)
class Grid:
    """Cell (row, col) spans y_edges[row : row + 2] and x_edges[col : col + 2], in pixels."""

    y_edges: NDArray[np.int64]
    x_edges: NDArray[np.int64]

    @classmethod
    def of_patches(cls, size: tuple[int, int], patch_size: int = 400) -> Self:
        """The whole numbers of rows and columns that come nearest to `patch_size` each."""
        return cls.of_shape(size, grid_shape(size, patch_size))

    @classmethod
    def of_shape(cls, size: tuple[int, int], shape: tuple[int, int]) -> Self:
        y, x = (np.array(_core.edges(n, parts)) for n, parts in zip(size, shape, strict=True))
        return cls(y, x)

    @property
    def size(self) -> tuple[int, int]:
        return int(self.y_edges[-1]), int(self.x_edges[-1])

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.y_edges) - 1, len(self.x_edges) - 1

    @property
    def areas(self) -> NDArray[np.int64]:
        return np.outer(np.diff(self.y_edges), np.diff(self.x_edges))

    def region(self, rows: slice, cols: slice) -> tuple[slice, slice]:
        """The pixel rows and columns of a block of cells."""
        y, x = self.y_edges, self.x_edges
        return slice(int(y[rows.start]), int(y[rows.stop])), slice(
            int(x[cols.start]), int(x[cols.stop])
        )

    def boxes(self, row: NDArray[np.int64], col: NDArray[np.int64]) -> NDArray[np.int64]:
        """The y, x, height and width of each cell named, N × 4."""
        y, x = self.y_edges[row], self.x_edges[col]
        return np.stack([y, x, self.y_edges[row + 1] - y, self.x_edges[col + 1] - x], axis=1)


def grid_shape(size: tuple[int, int], patch_size: int) -> tuple[int, int]:
    try:
        height, width = size
    except (TypeError, ValueError):
        raise InputError(f"the size must be (height, width), not {size!r}") from None
    patch_size = whole_number("patch_size", patch_size, least=1)
    rows = _core.cell_count(whole_number("a side", height, least=1), patch_size)
    cols = _core.cell_count(whole_number("a side", width, least=1), patch_size)
    if rows * cols > MAX_CELLS:
        raise InputError(f"patches of {patch_size} px would make over {MAX_CELLS:,} cells")
    return rows, cols
