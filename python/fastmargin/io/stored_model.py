"""What every pipeline's model does with its file."""

import functools
import hashlib
import os
from abc import ABC, abstractmethod
from typing import ClassVar, Self

from fastmargin.errors import ModelError
from fastmargin.io import model_file
from fastmargin.io.atomic import atomic_write


class StoredModel(ABC):
    KIND: ClassVar[str]
    HOW_TO_GET_ONE: ClassVar[str]

    @abstractmethod
    def _members(self) -> dict[str, bytes]:
        """The file's members, by name."""

    @classmethod
    @abstractmethod
    def _of_members(cls, members: dict[str, bytes]) -> Self: ...

    @functools.cached_property
    def fingerprint(self) -> str:
        """A SHA-256 that differs wherever two models' results could."""
        digest = hashlib.sha256()
        for name, data in self._members().items():
            # Weights that are named by their hash count alike, carried or not.
            if not name.startswith("weights/"):
                digest.update(data)
        return digest.hexdigest()

    def save(self, path: str | os.PathLike[str]) -> None:
        with atomic_write(path) as file:
            model_file.write_members(file, self.KIND, self._members())

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Self:
        if not os.path.exists(path):  # noqa: PTH110 (unlike Path.exists, it never raises)
            raise ModelError(f"{path}: there is no such model. {cls.HOW_TO_GET_ONE}")
        members = model_file.read_members(path, cls.KIND)
        try:
            return cls._of_members(members)
        except (KeyError, ValueError, ModelError) as error:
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
        kind = model.KIND if isinstance(model, StoredModel) else type(model).__name__
        raise ModelError(f"the model must be a path or a Model of kind {cls.KIND}, not {kind}")
