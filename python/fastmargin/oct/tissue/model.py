"""A trained model, and its file."""

from dataclasses import dataclass, field

from fastmargin.learning.network_model import NetworkModel, TrainingRecord
from fastmargin.oct.tissue.scanner import Scanner
from fastmargin.oct.tissue.settings import Schedule, Settings


@dataclass(frozen=True)
class Normalization:
    """For each input channel, the values that become 0 and 1: in dB, or in mm^-1/2."""

    low: tuple[float, ...]
    high: tuple[float, ...]


@dataclass(frozen=True)
class Training(TrainingRecord):
    schedule: Schedule
    patients: int
    sub_images: dict[str, int]  # by class, those for validation included
    initial_sha256: str  # of the weights that were fine-tuned


@dataclass(frozen=True)
class Model(NetworkModel):
    KIND = "oct"
    HOW_TO_GET_ONE = (
        "fastmargin ships no trained model, because one must fit your scanner. Train one with "
        "`fastmargin oct train labels.csv -o tissue.fmm`, or make a synthetic one with "
        "`fastmargin oct demo`"
    )

    settings: Settings
    scanner: Scanner
    normalization: Normalization
    training: Training = field(repr=False)
