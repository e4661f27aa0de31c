"""A trained model, and its file."""

import functools
import hashlib
import os
from dataclasses import dataclass, field
from typing import Self

from fastmargin.errors import ModelError
from fastmargin.io import model_file
from fastmargin.io.atomic import atomic_write
from fastmargin.learning.curves import Curves
from fastmargin.oct.tissue.scanner import Scanner
from fastmargin.oct.tissue.settings import Schedule, Settings

_KIND = "oct"
_HOW_TO_GET_ONE = (
    "fastmargin ships no trained model, because one must fit your scanner. Train one with "
    "`fastmargin oct train labels.csv -o tissue.fmm`, or make a synthetic one with "
    "`fastmargin oct demo`"
)


@dataclass(frozen=True)
class Normalization:
    """For each input channel, the values that become 0 and 1: in dB, or in mm^-1/2."""

    low: tuple[float, ...]
    high: tuple[float, ...]


@dataclass(frozen=True)
class Training:
    """Holds no file name or patient identifier, since models get shared."""

    schedule: Schedule
    patients: int
    sub_images: dict[str, int]  # by class, those for validation included
    curves: Curves
    initial_sha256: str  # of the weights that were fine-tuned
    synthetic: bool
    device: str
    precision: str
    versions: dict[str, str]


@dataclass(frozen=True)
class _Description:
    settings: Settings
    scanner: Scanner
    normalization: Normalization
    training: Training = field(repr=False)


@dataclass(frozen=True)
class Model(_Description):
    weights: bytes = field(repr=False)  # a safetensors file

    @functools.cached_property
    def fingerprint(self) -> str:
        """A SHA-256 that differs wherever two models' results could."""
        digest = hashlib.sha256(self._description())
        digest.update(self.weights)
        return digest.hexdigest()

    def save(self, path: str | os.PathLike[str]) -> None:
        members = {"model.json": self._description(), "weights.safetensors": self.weights}
        with atomic_write(path) as file:
            model_file.write_members(file, _KIND, members)

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Self:
        if not os.path.exists(path):  # noqa: PTH110 (unlike Path.exists, it never raises)
            raise ModelError(f"{path}: there is no such model. {_HOW_TO_GET_ONE}")
        members = model_file.read_members(path, _KIND)
        try:
            found = model_file.decode(members["model.json"], _Description)
            return cls(**vars(found), weights=members["weights.safetensors"])
        except (KeyError, ValueError) as error:
            raise ModelError(f"{path}: damaged: {error}") from error

    def _description(self) -> bytes:
        described = _Description(self.settings, self.scanner, self.normalization, self.training)
        return model_file.encode(described)


def as_model(model: object) -> Model:
    if isinstance(model, Model):
        return model
    if isinstance(model, str | os.PathLike):
        return Model.load(model)
    if model is None:
        raise ModelError(f"no model was given. {_HOW_TO_GET_ONE}")
    raise ModelError(f"the model must be a path or a fastmargin.oct.Model, not {type(model)}")
