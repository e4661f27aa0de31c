"""What the pipelines need of outlines, however they were drawn."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Protocol, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from fastmargin.errors import InputError

Floats: TypeAlias = NDArray[np.float64]


@dataclass(frozen=True)
class Outline:
    label: str
    geometry: Any  # a valid shapely Polygon or MultiPolygon: x and y in pixels, within the image
    properties: Mapping[str, Any]  # as the file has them


class Region(Protocol):
    """All that is drawn of one class."""

    def areas(self, boxes: Floats) -> Floats:
        """Square pixels within each box: y, x, height, width."""


@dataclass(frozen=True)
class Outlines:
    regions: Mapping[str, Region | None]  # by class; None where it is not drawn
    polygons: tuple[Outline, ...] | None  # one for each annotation; None for a mask

    @property
    def classes(self) -> tuple[str, ...]:
        """Those that are drawn."""
        return tuple(label for label, region in self.regions.items() if region is not None)

    def cover(self, boxes: ArrayLike) -> dict[str, Floats]:
        """Every class's share, from 0 to 1, of each box: y, x, height and width in pixels.

        A box may be fractional, or reach past the image. Classes may overlap.
        """
        table = np.asarray(boxes, np.float64)
        if table.size == 0:
            table = table.reshape(0, 4)
        is_table = table.ndim == 2 and table.shape[1] == 4
        if not (is_table and np.isfinite(table).all() and (table[:, 2:] > 0).all()):
            raise InputError("boxes must be rows of y, x, height and width, each with an area")
        whole = table[:, 2] * table[:, 3]
        # Rounded, so that a box that is all or half covered compares as such with a threshold.
        return {
            label: np.round(region.areas(table) / whole, 9) if region else np.zeros(len(table))
            for label, region in self.regions.items()
        }
