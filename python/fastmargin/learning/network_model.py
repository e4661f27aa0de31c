"""A model that is one network's weights and a description of them. Reading it needs no torch."""

import dataclasses
from dataclasses import dataclass, field
from typing import Self

import msgspec

from fastmargin.engines.calibration import Calibration
from fastmargin.io import model_file
from fastmargin.io.stored_model import StoredModel
from fastmargin.learning.curves import Curves

LEAST_AGREEMENT, LEAST_COMPARED = 0.97, 100  # with fp32, for "auto" to take 8 bits
# With more close calls to make again, 8 bits are no faster than 16, and 16 no faster than fp32.
_MOST_CLOSE_IN_8, _MOST_CLOSE_IN_16 = 0.15, 0.5


@dataclass(frozen=True, kw_only=True)
class TrainingRecord:
    """Holds no file name or patient identifier, since models get shared."""

    curves: Curves
    synthetic: bool
    device: str
    precision: str
    versions: dict[str, str]


@dataclass(frozen=True)
class Agreement:
    """Of one arithmetic with fp32, on inputs that had no part in the calibration."""

    inputs: int
    share: float  # that got the same class
    slack: float  # a call is close within these log-odds, well over the most that any moved
    close: float  # the share that were close calls


@dataclass(frozen=True)
class Rounding:
    calibration: Calibration | None = None
    agreement: dict[str, Agreement] = field(default_factory=dict)  # by arithmetic

    @property
    def allowed_arithmetic(self) -> tuple[str, ...]:
        """Precision "auto" may take the 8-bit ones among these."""
        return tuple(
            name
            for name, found in self.agreement.items()
            if found.share >= LEAST_AGREEMENT and found.close <= _MOST_CLOSE_IN_8
        )

    def gains_nothing(self, arithmetic: str) -> bool:
        return arithmetic in self.agreement and self.agreement[arithmetic].close > _MOST_CLOSE_IN_16


@dataclass(frozen=True, kw_only=True)
class NetworkModel(StoredModel):
    """A subclass's own fields are the description, and are stored as JSON."""

    weights: bytes = field(repr=False)  # a safetensors file
    rounding: Rounding = field(repr=False, default_factory=Rounding)

    def _members(self) -> dict[str, bytes]:
        names = [each.name for each in dataclasses.fields(self) if each.name != "weights"]
        description = model_file.encode({name: getattr(self, name) for name in names})
        return {"model.json": description, "weights.safetensors": self.weights}

    @classmethod
    def _of_members(cls, members: dict[str, bytes]) -> Self:
        described = model_file.decode(members["model.json"], dict)
        return msgspec.convert(described | {"weights": members["weights.safetensors"]}, cls)
