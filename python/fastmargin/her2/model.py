"""A trained model, and its file."""

from dataclasses import dataclass, field

from fastmargin.her2.settings import Schedule, Settings
from fastmargin.learning.network_model import NetworkModel, TrainingRecord


@dataclass(frozen=True)
class Training(TrainingRecord):
    schedule: Schedule
    patients: int | None  # None where they are unknown, so that the split was by image
    images: dict[str, int]  # by class, those for validation included
    tiles: int
    scale_known: bool  # if not, a tile is `tile_px` of any image's own pixels
    initial_sha256: str  # of the weights that were fine-tuned


@dataclass(frozen=True)
class Model(NetworkModel):
    KIND = "her2"
    HOW_TO_GET_ONE = (
        "fastmargin ships no trained model. Train one with `fastmargin her2 train BCI_dataset -o "
        "her2.fmm`, or make a synthetic one with `fastmargin her2 demo`"
    )

    classes: tuple[str, ...]  # from the lowest to the highest
    settings: Settings
    training: Training = field(repr=False)
