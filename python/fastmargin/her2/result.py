"""A slide's map of scores, and its summary."""

import functools
import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastmargin.her2.settings import Settings
from fastmargin.her2.tiles import Layout, Rgb
from fastmargin.io import model_file

SCHEMA_VERSION = 1


@dataclass(frozen=True)
class Provenance:
    source: str | None
    pixel_size_um: float | None
    has_unwritten_space: bool  # parts of the file read as black, and may not be
    model: str  # its fingerprint
    synthetic: bool
    scale_known: bool  # whether the model's training images stated their pixel size
    settings: Settings
    device: str
    engine: str
    precision: str
    threads: int
    versions: dict[str, str]


@dataclass(frozen=True, eq=False, repr=False)
class Result:
    classes: tuple[str, ...]
    layout: Layout
    tissue: NDArray[np.float64]  # rows × cols: a scored tile's stained share, and elsewhere 0
    tile_probabilities: NDArray[np.float32]  # rows × cols × classes; NaN where not scored
    preview: Rgb
    provenance: Provenance
    seconds: float

    @property
    def scored(self) -> NDArray[np.bool_]:
        return self.tissue > 0

    @property
    def tile_classes(self) -> NDArray[np.int64]:
        """Rows × cols of places in `classes`; -1 where not scored."""
        return np.where(self.scored, self.tile_probabilities.argmax(2), -1)

    @property
    def score(self) -> str | None:
        """The most probable class. None, with a `reason`, where there is none."""
        return None if self.reason else max(self.classes, key=self.probabilities.__getitem__)

    @property
    def reason(self) -> str | None:
        return None if self.scored.any() else "no_tissue"

    @functools.cached_property
    def probabilities(self) -> dict[str, float]:
        """The tiles' mean, by their area of tissue."""
        return self._mean(self.tile_probabilities)

    @functools.cached_property
    def shares(self) -> dict[str, float]:
        """Of the tissue, how much lies in tiles of each class."""
        return self._mean(self.tile_classes[..., None] == np.arange(len(self.classes)))

    @property
    def tissue_mm2(self) -> float | None:
        size_um = self.provenance.pixel_size_um
        return float(self._tissue_px.sum() * (size_um / 1000) ** 2) if size_um else None

    def to_dict(self) -> dict[str, Any]:
        """As JSON holds it, with null for NaN."""
        row, col = np.nonzero(self.scored)
        boxes = self.layout.cells.boxes(row, col).T
        columns = {
            "row": row,
            "col": col,
            **dict(zip(("y", "x", "height", "width"), boxes, strict=True)),
            "tissue": self.tissue[row, col],
            "score": np.array(self.classes)[self.tile_classes[row, col]],
            "probabilities": self.tile_probabilities[row, col],
        }
        names = ("score", "reason", "classes", "probabilities", "shares", "tissue_mm2")
        whole = {
            "schema_version": SCHEMA_VERSION,
            **{name: getattr(self, name) for name in (*names, "provenance", "seconds")},
            "size": self.layout.cells.size,
            "grid": self.layout.cells.shape,
            "tile_side_px": self.layout.side_px,
            "tiles": {name: values.tolist() for name, values in columns.items()},
        }
        return dict(model_file.plain(whole))

    def __repr__(self) -> str:
        return f"Result(score={self.score!r}, reason={self.reason!r}, tiles={self.scored.sum()})"

    @property
    def _tissue_px(self) -> NDArray[np.float64]:
        return self.tissue * self.layout.cells.areas

    def _mean(self, values: NDArray[Any]) -> dict[str, float]:
        if self.reason:
            return dict.fromkeys(self.classes, math.nan)
        means = np.average(values[self.scored], 0, self._tissue_px[self.scored])
        return dict(zip(self.classes, means.tolist(), strict=True))
