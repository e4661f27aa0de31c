"""A tree with the settings that its sites were measured under, and its file."""

from dataclasses import dataclass
from typing import Self

from fastmargin.confocal.parameters import PARAMETERS
from fastmargin.confocal.settings import PAPER_PIXEL_UM, Settings
from fastmargin.confocal.tree import Node, paper_tree
from fastmargin.errors import ModelError
from fastmargin.io import model_file
from fastmargin.io.stored_model import StoredModel


@dataclass(frozen=True)
class Model(StoredModel):
    """Holds no file name or patient identifier, since models get shared."""

    KIND = "confocal"
    HOW_TO_GET_ONE = "Fit one with `fastmargin confocal train`, or give none for the published tree"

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

    @classmethod
    def of(cls, model: object) -> Self:
        """None is the published tree."""
        return super().of(PUBLISHED if model is None else model)

    def _members(self) -> dict[str, bytes]:
        return {"model.json": model_file.encode(self)}

    @classmethod
    def _of_members(cls, members: dict[str, bytes]) -> Self:
        return model_file.decode(members["model.json"], cls)


PUBLISHED = Model(paper_tree(6.83), Settings(), PAPER_PIXEL_UM, published=True)
