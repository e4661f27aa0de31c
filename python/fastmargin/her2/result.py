"""A slide's map of scores, and its summary."""

import functools
import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from fastmargin.her2.settings import Settings
from fastmargin.her2.tiles import Layout, Rgb
from fastmargin.io.plain import document
from fastmargin.learning.provenance import NetworkProvenance, Timings

# Either much of the upper classes withholds a lower score. Stroma would outvote a tumour.
MIXED_SHARE, MIXED_TILES = 0.1, 9  # of the tissue; that touch


@dataclass(frozen=True)
class Provenance(NetworkProvenance):
    pixel_size_um: float | None
    has_unwritten_space: bool  # parts of the file read as black, and may not be
    synthetic: bool
    scale_known: bool  # whether the model's training images stated their pixel size
    settings: Settings


@dataclass(frozen=True, eq=False, repr=False)
class Result:
    classes: tuple[str, ...]
    layout: Layout
    tissue: NDArray[np.float64]  # rows × cols: a scored tile's stained share, and elsewhere 0
    tile_probabilities: NDArray[np.float32]  # rows × cols × classes; NaN where not scored
    preview: Rgb
    rechecked: int  # tiles run again in fp32, because the call was close
    provenance: Provenance
    timings: Timings

    @property
    def scored(self) -> NDArray[np.bool_]:
        return self.tissue > 0

    @property
    def tile_classes(self) -> NDArray[np.int64]:
        """Rows × cols of places in `classes`; -1 where not scored."""
        return np.where(self.scored, self.tile_probabilities.argmax(2), -1)

    @property
    def label(self) -> str:
        """The score: the most probable class, or "indeterminate" with a `reason`."""
        return "indeterminate" if self.reason else str(self.most_probable)

    @functools.cached_property
    def reason(self) -> str | None:
        """Why there is no score: "no_tissue", or "mixed" where a low one would hide high tiles."""
        if self.most_probable is None:
            return "no_tissue"
        if self.most_probable in self.upper_classes:
            return None
        share = sum(self.shares[name] for name in self.upper_classes)
        is_mixed = round(share, 9) >= MIXED_SHARE or self.upper_focus_tiles >= MIXED_TILES
        return "mixed" if is_mixed else None

    @property
    def most_probable(self) -> str | None:
        """Whatever the `reason`. None only with no tissue."""
        return max(self.classes, key=self.probabilities.__getitem__) if self.scored.any() else None

    @property
    def highest(self) -> str | None:
        """The highest class of any tile."""
        return self.classes[self.tile_classes.max()] if self.scored.any() else None

    @property
    def upper_classes(self) -> tuple[str, ...]:
        """The upper half, and any middle one: of HER2's scores, 2+ and 3+."""
        return self.classes[len(self.classes) // 2 :]

    @property
    def upper_focus_tiles(self) -> int:
        """The most tiles of `upper_classes` that touch, by sides or corners."""
        upper = self.tile_classes >= self.classes.index(self.upper_classes[0])
        groups, _ = ndimage.label(upper, np.ones((3, 3)))
        return int(np.bincount(groups[upper]).max(initial=0))

    @functools.cached_property
    def probabilities(self) -> dict[str, float]:
        """The tiles' mean, by their area of tissue."""
        return self.mean_of(self.tile_probabilities)

    @functools.cached_property
    def shares(self) -> dict[str, float]:
        """Of the tissue, how much lies in tiles of each class."""
        return self.mean_of(self.tile_classes[..., None] == np.arange(len(self.classes)))

    @property
    def tissue_mm2(self) -> float | None:
        size_um = self.provenance.pixel_size_um
        return float(self._tissue_px.sum() * (size_um / 1000) ** 2) if size_um else None

    def mean_of(self, values: NDArray[Any]) -> dict[str, float]:
        """Of rows × cols × classes, by the tiles' area of tissue."""
        if not self.scored.any():
            return dict.fromkeys(self.classes, math.nan)
        means = np.average(values[self.scored], 0, self._tissue_px[self.scored])
        return dict(zip(self.classes, means.tolist(), strict=True))

    def to_dict(self) -> dict[str, Any]:
        """As JSON holds it, with null for NaN."""
        row, col = np.nonzero(self.scored)
        boxes = self.layout.cells.boxes(row, col).T
        columns = {
            "row": row,
            "col": col,
            **dict(zip(("y", "x", "height", "width"), boxes, strict=True)),
            "tissue": self.tissue[row, col],
            "label": np.array(self.classes)[self.tile_classes[row, col]],
            "probabilities": self.tile_probabilities[row, col],
        }
        names = ["label", "reason", "most_probable", "highest", "classes", "probabilities"]
        names += ["shares", "upper_focus_tiles", "tissue_mm2", "rechecked", "provenance", "timings"]
        cells, side = self.layout.cells, self.layout.side_px
        return document(
            self, *names, size=cells.size, grid=cells.shape, tile_side_px=side, tiles=columns
        )

    def __repr__(self) -> str:
        return f"Result(label={self.label!r}, reason={self.reason!r}, tiles={self.scored.sum()})"

    @property
    def _tissue_px(self) -> NDArray[np.float64]:
        return self.tissue * self.layout.cells.areas
