"""A StarDist model, from wherever it comes, and its file."""

import os
import zipfile
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self, TypeAlias

import torch

from fastmargin.errors import ModelError
from fastmargin.her2.nuclei.keras_files import read_keras
from fastmargin.her2.nuclei.matching import Matches
from fastmargin.her2.nuclei.published import published_zip
from fastmargin.her2.nuclei.settings import PUBLISHED, Schedule
from fastmargin.learning.checkpoints import weights_file, with_weights
from fastmargin.learning.curves import Curves
from fastmargin.learning.network_model import NetworkModel
from fastmargin.networks.stardist import Architecture, StarDist


@dataclass(frozen=True)
class Training:
    """Holds no file name or patient identifier, since models get shared."""

    schedule: Schedule
    images: int  # that the weights were fitted to
    by_patient: bool  # or else the split is by image
    curves: Curves
    validation: Matches  # on the images that chose the epoch and the threshold
    test: Matches | None  # on images that had no say


@dataclass(frozen=True)
class NucleusModel(NetworkModel):
    KIND = "nuclei"
    HOW_TO_GET_ONE = f"Give a path, or {PUBLISHED}"

    name: str
    architecture: Architecture
    probability: float
    overlap: float
    training: Training | None = field(repr=False)
    pixel_size_um: float | None = None  # of the training images

    def __post_init__(self) -> None:
        if not (0 <= self.probability <= 1 and 0 <= self.overlap <= 1):
            raise ModelError(f"{self.name}: its thresholds must be from 0 to 1")

    @classmethod
    def of_network(cls, name: str, network: StarDist, probability: float, overlap: float) -> Self:
        if not all(value.isfinite().all() for value in network.state_dict().values()):
            raise ModelError(f"{name}: some of its weights are not finite")
        weights = weights_file(network)
        return cls(name, network.architecture, probability, overlap, None, weights=weights)

    @classmethod
    def load(cls, source: str | os.PathLike[str] = PUBLISHED) -> Self:
        """By name; or from a .fmm file, or the stardist package's folder, zip or .h5 file.

        A file or folder of the published model's name comes before the name.
        """
        path = Path(source)
        if not os.path.exists(path):  # noqa: PTH110 (unlike Path.exists, it never raises)
            if source != PUBLISHED:
                raise ModelError(f"{source}: there is no such model; give a path, or {PUBLISHED}")
            path = published_zip()
        if not _is_ours(path):
            return cls.of_network(path.resolve().stem, *read_keras(path))
        return super().load(path)

    @classmethod
    def of(cls, model: object) -> Self:
        return super().of(PUBLISHED if model is None else model)

    def network(self) -> StarDist:
        with torch.device("meta"):
            network = StarDist(self.architecture)
        return with_weights(network, self.weights, self.name)


ModelSource: TypeAlias = NucleusModel | str | os.PathLike[str] | None


def _is_ours(path: Path) -> bool:
    try:
        with zipfile.ZipFile(path) as archive:
            return "fastmargin.json" in archive.namelist()
    except (OSError, zipfile.BadZipFile):
        return path.suffix == ".fmm"
