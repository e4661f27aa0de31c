"""What a classification returns. Coordinates are pixels of the upright, full-size image."""

import dataclasses
from dataclasses import dataclass, field
from typing import Any, Literal, Self, TypeAlias

import numpy as np
from numpy.typing import NDArray

from fastmargin import ops
from fastmargin.duv.appearance import Likeness
from fastmargin.duv.settings import Settings
from fastmargin.duv.timing import Timings
from fastmargin.io.plain import document
from fastmargin.io.slides.base import Slide
from fastmargin.ops.images import ChannelOrder

Label: TypeAlias = Literal["malignant", "benign", "indeterminate"]
Reason: TypeAlias = Literal[
    "no_tissue", "blank", "unlike_training", "low_coverage", "focus", "unwritten_space"
]


@dataclass(frozen=True, eq=False)
class Patches:
    """The valid patches in row-major order: one entry each, in every array."""

    row: NDArray[np.int64]
    col: NDArray[np.int64]
    x: NDArray[np.int64]
    y: NDArray[np.int64]
    width: NDArray[np.int64]
    height: NDArray[np.int64]
    probability: NDArray[np.float32]
    importance: NDArray[np.float32]
    malignant: NDArray[np.bool_]  # the probability exceeds the model's patch_threshold
    important: NDArray[np.bool_]  # the importance reaches its importance_threshold

    def __len__(self) -> int:
        return len(self.row)


@dataclass(frozen=True)
class Focus:
    """An 8-connected group of malignant patches, whatever their importance."""

    size: int  # patches
    x: int  # of the bounding box
    y: int
    width: int
    height: int
    area_mm2: float | None  # where the slide's pixel size is known
    max_probability: float
    patches: tuple[int, ...] = field(repr=False)  # indices into Result.patches

    def __len__(self) -> int:
        return self.size


@dataclass(frozen=True, kw_only=True)
class Provenance:
    source: str | None = None  # the file, or None for an array
    source_version: tuple[int, int] | None = None  # its size in bytes and modification time in ns
    channels: tuple[int | None, ...] | None = None  # the file's, taken as red, green and blue
    channel_order: ChannelOrder = "rgb"
    model: str  # its fingerprint
    synthetic: bool  # the model was trained on synthetic images
    settings: Settings
    feature_sha256: str
    importance_sha256: str
    device: str
    engine: str
    precision: str  # of the features; the importance map is always fp32
    trees_device: str = "cpu"
    isa: str = field(default_factory=ops.active_isa)
    threads: int
    versions: dict[str, str]

    def of_slide(self, slide: Slide) -> Self:
        return dataclasses.replace(
            self,
            source=slide.source,
            source_version=slide.source_version,
            channels=slide.channels,
            channel_order=slide.channel_order,
            isa=ops.active_isa(),
        )


@dataclass(frozen=True, eq=False)
class Result:
    label: Label
    reason: Reason | None  # why the label is indeterminate
    score: float  # by the model's rule; NaN if there is no valid patch
    threshold: float
    coverage: float  # the share of foreground pixels that lie in valid patches
    height: int
    width: int
    grid_shape: tuple[int, int]  # rows and columns of cells
    pixel_size_um: float | None
    foci: tuple[Focus, ...]  # the largest first
    patches: Patches = field(repr=False)
    importance_map: NDArray[np.float32] = field(repr=False)  # 0 to 1, spanning the whole image
    importance_flat: bool  # the map said nothing, so every patch has importance 1
    likeness: Likeness | None  # to the training slides; None if there is no valid patch
    rechecked: int  # patches classified again in fp32, because the call was close
    timings: Timings = field(repr=False)
    provenance: Provenance = field(repr=False)

    def to_dict(self) -> dict[str, Any]:
        """Every field, as plain JSON values. A score of NaN becomes None."""
        return document(self)


@dataclass(frozen=True, eq=False)
class Snapshot:
    """A live scan so far. It has no verdict, and its patches' importance is NaN."""

    height: int
    width: int
    grid_shape: tuple[int, int]
    delivered: float  # the share of the area that lies in cells with all their pixels
    pending: int  # such cells that wait to be scanned
    foci: tuple[Focus, ...]
    patches: Patches = field(repr=False)
    provisional: bool = True

    def to_dict(self) -> dict[str, Any]:
        """Every field, as plain JSON values. NaN becomes None."""
        return document(self)
