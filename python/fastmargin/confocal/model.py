"""A tree with the settings that its sites were measured under, and its file."""

import hashlib
import os
from dataclasses import dataclass
from typing import Self

from fastmargin.confocal.parameters import PARAMETERS
from fastmargin.confocal.settings import PAPER_PIXEL_UM, Settings
from fastmargin.confocal.tree import Node, paper_tree
from fastmargin.errors import ModelError
from fastmargin.io import model_file
from fastmargin.io.atomic import atomic_write

_KIND, _MEMBER = "confocal", "model.json"


@dataclass(frozen=True)
class Model:
    """Holds no file name or patient identifier, since models get shared."""

    tree: Node
    settings: Settings
    pixel_size_um: float  # the coarsest among its training sites
    published: bool = False
    synthetic: bool = False

    def __post_init__(self) -> None:
        used = {node.split.parameter for node in self.tree.nodes() if node.split}
        if unknown := sorted(used - PARAMETERS.keys()):
            raise ModelError(f"the tree asks for an unknown parameter, {unknown[0]!r}")
        if len({node.label for node in self.tree.nodes() if not node.split}) < 2:
            raise ModelError("the tree would give every site the same label")

    @property
    def fingerprint(self) -> str:
        return hashlib.sha256(model_file.encode(self)).hexdigest()

    def save(self, path: str | os.PathLike[str]) -> None:
        with atomic_write(path) as file:
            model_file.write_members(file, _KIND, {_MEMBER: model_file.encode(self)})

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Self:
        members = model_file.read_members(path, _KIND)
        try:
            return model_file.decode(members[_MEMBER], cls)
        except (KeyError, ValueError, ModelError) as error:
            raise ModelError(f"{path}: damaged: {error}") from error


PUBLISHED = Model(paper_tree(6.83), Settings(), PAPER_PIXEL_UM, published=True)


def as_model(model: object) -> Model:
    if model is None:
        return PUBLISHED
    if isinstance(model, Model):
        return model
    if isinstance(model, str | os.PathLike):
        return Model.load(model)
    raise ModelError(f"the model must be a path or a confocal Model, not {type(model).__name__}")
