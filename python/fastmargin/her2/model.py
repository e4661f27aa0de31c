"""A trained model, and its file."""

import functools
import hashlib
import os
from dataclasses import dataclass, field
from typing import Self

from fastmargin.errors import ModelError
from fastmargin.her2.settings import Schedule, Settings
from fastmargin.io import model_file
from fastmargin.io.atomic import atomic_write
from fastmargin.learning.curves import Curves

_KIND = "her2"
_HOW_TO_GET_ONE = (
    "fastmargin ships no trained model. Train one with `fastmargin her2 train BCI_dataset -o "
    "her2.fmm`, or make a synthetic one with `fastmargin her2 demo`"
)


@dataclass(frozen=True)
class Training:
    """Holds no file name or patient identifier, since models get shared."""

    schedule: Schedule
    patients: int | None  # None where they are unknown, so that the split was by image
    images: dict[str, int]  # by class, those for validation included
    tiles: int
    scale_known: bool  # if not, a tile is `tile_px` of any image's own pixels
    curves: Curves
    initial_sha256: str  # of the weights that were fine-tuned
    synthetic: bool
    device: str
    precision: str
    versions: dict[str, str]


@dataclass(frozen=True)
class _Description:
    classes: tuple[str, ...]  # from the lowest to the highest
    settings: Settings
    training: Training = field(repr=False)


@dataclass(frozen=True)
class Model(_Description):
    weights: bytes = field(repr=False)  # a safetensors file

    @functools.cached_property
    def fingerprint(self) -> str:
        """A SHA-256 that differs wherever two models' results could."""
        return hashlib.sha256(b"".join(self._members().values())).hexdigest()

    def save(self, path: str | os.PathLike[str]) -> None:
        with atomic_write(path) as file:
            model_file.write_members(file, _KIND, self._members())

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

    def _members(self) -> dict[str, bytes]:
        description = _Description(self.classes, self.settings, self.training)
        return {"model.json": model_file.encode(description), "weights.safetensors": self.weights}


def as_model(model: object) -> Model:
    if isinstance(model, Model):
        return model
    if isinstance(model, str | os.PathLike):
        return Model.load(model)
    if model is None:
        raise ModelError(f"no model was given. {_HOW_TO_GET_ONE}")
    raise ModelError(f"the model must be a path or a fastmargin.her2.Model, not {type(model)}")
