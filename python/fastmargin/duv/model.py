"""A trained model, and its file."""

import dataclasses
import hashlib
import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Self

from fastmargin.duv.appearance import Appearance
from fastmargin.duv.settings import Settings
from fastmargin.engines.calibration import Calibration
from fastmargin.errors import ModelError
from fastmargin.io import model_file
from fastmargin.io.stored_model import StoredModel
from fastmargin.learning.network_model import LEAST_AGREEMENT, LEAST_COMPARED
from fastmargin.networks.weights import Weights, read_weights_file


@dataclass(frozen=True)
class TrainingSlide:
    """Holds no file name or patient identifier, since models get shared."""

    sha256: str  # of the file
    label: str
    patient: int | None  # numbered in order of first appearance
    outlined: bool
    height: int
    width: int
    pixel_size_um: float | None
    patches: dict[str, int]  # that it taught, by their label


@dataclass(frozen=True)
class Tuning:
    rule: str
    threshold: float
    target: float  # the sensitivity asked for
    # On the folds where they were chosen, and so too hopeful.
    sensitivity: float
    specificity: float

    def applied_to(self, settings: Settings) -> Settings:
        return dataclasses.replace(settings, rule=self.rule, score_threshold=self.threshold)


@dataclass(frozen=True)
class Agreement:
    """Of a low precision with fp32, on training patches, by trees that had not seen them."""

    share: float  # of patch labels
    patches: int
    feature_error: float  # relative to the features' norm


@dataclass(frozen=True)
class Training:
    slides: tuple[TrainingSlide, ...]
    ready_cut: bool  # each "slide" was one patch
    synthetic: bool
    finished: str  # ISO 8601, UTC
    device: str
    engine: str
    precision: str
    trees_device: str
    versions: dict[str, str]
    tuning: Tuning | None
    agreement: dict[str, Agreement]  # by arithmetic, such as "onednn-int8"


@dataclass(frozen=True)
class _Description:
    settings: Settings
    feature_sha256: str  # of each network's safetensors file
    importance_sha256: str
    training: Training = field(repr=False)


@dataclass(frozen=True)
class Model(_Description, StoredModel):
    KIND = "duv"
    HOW_TO_GET_ONE = (
        "fastmargin ships no trained model, because one must fit your scanner. Train one with "
        "`fastmargin train labels.csv -o margin.fmm`, or make a synthetic one with "
        "`fastmargin demo`"
    )

    trees: bytes = field(repr=False)  # XGBoost's JSON
    appearance: Appearance = field(repr=False)
    calibration: Calibration | None = field(repr=False)  # None if the network has no int8 form
    # Weights that the model carries, by SHA-256. The others are fetched by name.
    weights: Mapping[str, bytes] = field(default_factory=dict, repr=False)

    @property
    def allowed_arithmetic(self) -> tuple[str, ...]:
        """The low precisions that "auto" may use."""
        return tuple(
            name
            for name, found in self.training.agreement.items()
            if found.share >= LEAST_AGREEMENT and found.patches >= LEAST_COMPARED
        )

    def with_weights(self, *files: str | os.PathLike[str]) -> Self:
        """This model carrying these copies of its networks' weights, so that none is fetched."""
        carried = dict(self.weights)
        for file in files:
            data = read_weights_file(file)
            sha256 = hashlib.sha256(data).hexdigest()
            if sha256 not in (self.feature_sha256, self.importance_sha256):
                raise ModelError(f"{file}: not the weights that the model was trained with")
            carried[sha256] = data
        return dataclasses.replace(self, weights=carried)

    def packed(self) -> Self:
        """This model carrying both its networks' weights, so that it runs with no network."""
        carried = {weights.sha256: weights.data for weights in self.networks()}
        return dataclasses.replace(self, weights=carried)

    def networks(self) -> tuple[Weights, Weights]:
        """The weights of the feature and importance networks."""
        features, importance = self.feature_sha256, self.importance_sha256
        return (
            Weights(self.settings.feature_network, features, self.weights.get(features)),
            Weights(self.settings.importance_network, importance, self.weights.get(importance)),
        )

    @classmethod
    def _of_members(cls, members: dict[str, bytes]) -> Self:
        found = model_file.decode(members["model.json"], _Description)
        calibration = None
        if "calibration.json" in members:
            calibration = model_file.decode(members["calibration.json"], Calibration)
        hashes = (found.feature_sha256, found.importance_sha256)
        weights = {h: members[_member(h)] for h in hashes if _member(h) in members}
        return cls(
            **vars(found),
            trees=members["trees.json"],
            appearance=model_file.decode(members["appearance.json"], Appearance),
            calibration=calibration,
            weights=weights,
        )

    def _members(self) -> dict[str, bytes]:
        names = [described.name for described in dataclasses.fields(_Description)]
        parts = {
            "model.json": {name: getattr(self, name) for name in names},
            "appearance.json": self.appearance,
            "calibration.json": self.calibration,
        }
        encoded = {name: model_file.encode(part) for name, part in parts.items() if part}
        carried = {_member(sha256): data for sha256, data in self.weights.items()}
        return encoded | {"trees.json": self.trees} | carried


def _member(sha256: str) -> str:
    return f"weights/{sha256}.safetensors"
