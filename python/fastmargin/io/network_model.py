"""A model that is one network's weights and a description of them."""

import dataclasses
from dataclasses import dataclass, field
from typing import Self

import msgspec

from fastmargin.io import model_file
from fastmargin.io.stored_model import StoredModel


@dataclass(frozen=True)
class NetworkModel(StoredModel):
    """A subclass's own fields are the description, and are stored as JSON."""

    weights: bytes = field(repr=False, kw_only=True)  # a safetensors file

    def _members(self) -> dict[str, bytes]:
        names = [each.name for each in dataclasses.fields(self) if each.name != "weights"]
        description = model_file.encode({name: getattr(self, name) for name in names})
        return {"model.json": description, "weights.safetensors": self.weights}

    @classmethod
    def _of_members(cls, members: dict[str, bytes]) -> Self:
        described = model_file.decode(members["model.json"], dict)
        return msgspec.convert(described | {"weights": members["weights.safetensors"]}, cls)
