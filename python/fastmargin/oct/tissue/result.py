"""What a model found in one volume. There is no verdict on the specimen as a whole."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastmargin.io.plain import document
from fastmargin.learning.provenance import NetworkProvenance
from fastmargin.oct.tissue.scanner import Scanner
from fastmargin.oct.tissue.settings import CLASSES, Settings

LABELS = (*CLASSES, "indeterminate", "background")


@dataclass(frozen=True, eq=False)
class SubImageMap:
    """Each is rows × columns. Positions and sizes are in A-scans."""

    label: NDArray[np.str_]  # one of LABELS
    # Where indeterminate: not_scanned, little_tissue, few_valid_fits or unlike_training. Else "".
    reason: NDArray[np.str_]
    probabilities: NDArray[np.float32]  # × CLASSES; NaN where there is no class
    tissue: NDArray[np.float64]  # the share of the sub-image
    valid_fits: NDArray[np.float64]  # the share of its tissue
    y: NDArray[np.int64]
    x: NDArray[np.int64]
    height: NDArray[np.int64]
    width: NDArray[np.int64]


@dataclass(frozen=True)
class Provenance(NetworkProvenance):
    synthetic: bool  # the model was trained on generated volumes
    settings: Settings
    scanner: Scanner  # of this volume
    noise_db: float | None


@dataclass(frozen=True)
class Timings:
    en_face_s: float  # reading, surface and attenuation
    network_s: float
    total_s: float


@dataclass(frozen=True, eq=False)
class Result:
    sub_images: SubImageMap = field(repr=False)
    # The en face images that were classified, y × x. NaN where there is no value.
    oct_db: NDArray[np.float32] = field(repr=False)
    attenuation: NDArray[np.float32] = field(repr=False)  # per mm
    rechecked: int  # sub-images run again in fp32, because the call was close
    provenance: Provenance
    timings: Timings

    @property
    def counts(self) -> dict[str, int]:
        return {label: int((self.sub_images.label == label).sum()) for label in LABELS}

    @property
    def areas_mm2(self) -> dict[str, float]:
        """Of the tissue in the sub-images of each label. Overlaps are not counted twice."""
        found, (step_y, step_x, _) = self.sub_images, self.provenance.scanner.voxel_um
        cell_mm2 = self.oct_db.size * step_y * step_x / 1e6 / found.label.size
        return {k: cell_mm2 * float(found.tissue[found.label == k].sum()) for k in LABELS}

    @property
    def coverage(self) -> float:
        """The share of the tissue that has a class; 0 where there is no tissue."""
        areas = self.areas_mm2
        return sum(areas[label] for label in CLASSES) / (sum(areas.values()) or 1)

    def to_dict(self) -> dict[str, Any]:
        """All but the images, as JSON holds it."""
        names = "counts", "areas_mm2", "coverage", "sub_images", "rechecked", "timings"
        return document(self, *names, "provenance", classes=CLASSES, shape=self.oct_db.shape)
