"""A case as the networks take it. It holds no name, and nothing from a header but geometry."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from fastmargin.dce.settings import Preparation
from fastmargin.io import model_file

_LEAST_AREA_PX = 25  # the per-slice network takes slices with more lesion than this


@dataclass(frozen=True)
class Lesion:
    """Measured in the mask, before standardising."""

    volume_ml: float
    region_mm: tuple[float, float]  # height and width, with the margin
    enhancement: tuple[float, ...]  # in each subtraction, as a share of the signal before contrast
    surroundings: float  # the same for the rest of the region, where the lesion's is highest
    offset_mm: float  # to where the mask would hold clearly more enhancement, or 0
    in_quarter: float  # the share of its voxels
    area_px: tuple[int, ...]  # in each of `Facts.slices`


@dataclass(frozen=True)
class Facts:
    preparation: Preparation
    shape: tuple[int, ...]
    spacing_mm: tuple[float, ...]
    gains: tuple[float, ...]  # by which most tissue is brighter in each phase after contrast
    washout: float  # the greatest fall in signal, over the greatest rise
    side: str
    # Slices are numbered from 1, at the feet.
    centre_slice: int
    centre_mm: float
    sequence: tuple[int, ...]  # the slices round the centre
    slices: tuple[int, ...]  # those, and any others with lesion
    # Boxes in a slice are top, left, bottom and right, in voxels.
    quarter_box: tuple[int, ...]
    region_box: tuple[int, ...] | None
    lesion: Lesion | None


@dataclass(frozen=True, eq=False, repr=False)
class Prepared:
    """Images are standardised subtractions, with their three channels first."""

    facts: Facts
    quarter: NDArray[np.float16]  # for each slice of the sequence
    opposite: NDArray[np.float16]  # the other breast's quarter, in the centre slice
    enhancement: NDArray[np.float16]  # relative, in those two quarters of the centre slice
    overview: NDArray[np.float16]  # the whole centre slice
    # Without a mask, these three have no rows.
    region: NDArray[np.float16]  # for each of `facts.slices`
    outline: NDArray[np.bool_]  # the lesion in each region
    boxes: NDArray[np.float32]  # in each quarter: centre x, y, width, height from 0 to 1, or NaN

    def slices_for(self, network: str) -> list[int]:
        if network != "cnn":
            return list(self.facts.sequence)
        areas = self.facts.lesion.area_px if self.facts.lesion else ()
        return [n for n, px in zip(self.facts.slices, areas, strict=True) if px > _LEAST_AREA_PX]

    def rows_for(self, network: str) -> list[int]:
        """Where those slices are in `region` and `outline`."""
        return [self.facts.slices.index(number) for number in self.slices_for(network)]

    def input_for(self, network: str) -> NDArray[np.float16]:
        if network == "detection-transfer":
            return self.quarter
        return self.region[self.rows_for(network)]

    def to_arrays(self) -> dict[str, NDArray[Any]]:
        return vars(self) | {"facts": np.frombuffer(model_file.encode(self.facts), np.uint8)}

    @classmethod
    def from_arrays(cls, arrays: dict[str, Any]) -> Self:
        images = {name: array for name, array in arrays.items() if name != "facts"}
        return cls(model_file.decode(arrays["facts"].tobytes(), Facts), **images)
