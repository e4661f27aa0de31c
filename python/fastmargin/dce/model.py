"""A trained model, and its file."""

from dataclasses import dataclass, field

from fastmargin.dce.settings import Preparation, Schedule, Settings
from fastmargin.learning.curves import Curves
from fastmargin.learning.network_model import NetworkModel, TrainingRecord


@dataclass(frozen=True)
class Training(TrainingRecord):
    schedule: Schedule
    cases: dict[str, int]  # by class, those for validation included
    left_out: int  # cases that a safeguard refused
    slice_mm: tuple[float, float]  # the least and the greatest spacing
    detector_curves: Curves | None


@dataclass(frozen=True)
class Model(NetworkModel):
    KIND = "dce"
    HOW_TO_GET_ONE = (
        "fastmargin ships no trained model. Train one with `fastmargin dce train cases.csv -o "
        "dcis.fmm`, or make synthetic ones with `fastmargin dce demo`"
    )

    settings: Settings
    preparation: Preparation
    training: Training = field(repr=False)
