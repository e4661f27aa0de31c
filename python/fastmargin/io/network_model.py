"""A model that is one network's weights and a description of them."""

import dataclasses
import functools
import hashlib
import os
from dataclasses import dataclass, field
from typing import ClassVar, Self

import msgspec

from fastmargin.errors import ModelError
from fastmargin.io import model_file
from fastmargin.io.atomic import atomic_write


@dataclass(frozen=True)
class NetworkModel:
    """A subclass's own fields are the description, and are stored as JSON."""

    KIND: ClassVar[str]
    HOW_TO_GET_ONE: ClassVar[str]

    weights: bytes = field(repr=False, kw_only=True)  # a safetensors file

    @functools.cached_property
    def fingerprint(self) -> str:
        """A SHA-256 that differs wherever two models' results could."""
        digest = hashlib.sha256(self._description())
        digest.update(self.weights)
        return digest.hexdigest()

    def save(self, path: str | os.PathLike[str]) -> None:
        members = {"model.json": self._description(), "weights.safetensors": self.weights}
        with atomic_write(path) as file:
            model_file.write_members(file, self.KIND, members)

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Self:
        if not os.path.exists(path):  # noqa: PTH110 (unlike Path.exists, it never raises)
            raise ModelError(f"{path}: there is no such model. {cls.HOW_TO_GET_ONE}")
        members = model_file.read_members(path, cls.KIND)
        try:
            described = model_file.decode(members["model.json"], dict)
            return msgspec.convert(described | {"weights": members["weights.safetensors"]}, cls)
        except (KeyError, ValueError) as error:
            raise ModelError(f"{path}: damaged: {error}") from error

    @classmethod
    def of(cls, model: object) -> Self:
        """What a caller gave as a model: one, or its path."""
        if isinstance(model, cls):
            return model
        if isinstance(model, str | os.PathLike):
            return cls.load(model)
        if model is None:
            raise ModelError(f"no model was given. {cls.HOW_TO_GET_ONE}")
        raise ModelError(
            f"the model must be a path or a fastmargin.{cls.KIND}.Model, not {type(model)}"
        )

    def _description(self) -> bytes:
        names = [each.name for each in dataclasses.fields(self) if each.name != "weights"]
        return model_file.encode({name: getattr(self, name) for name in names})
