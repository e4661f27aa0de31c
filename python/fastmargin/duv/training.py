"""From a table of labelled slides to a model."""

import contextlib
import dataclasses
import datetime
import logging
import os
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from tqdm import tqdm

from fastmargin.duv import pipeline
from fastmargin.duv.backends import open_backend
from fastmargin.duv.backends.base import Backend, Ids, Job
from fastmargin.duv.classifier import versions
from fastmargin.duv.cohort import Cohort
from fastmargin.duv.model import Model, Training
from fastmargin.duv.settings import Settings
from fastmargin.duv.timing import Stopwatch
from fastmargin.engines.plan import choose
from fastmargin.engines.torch_state import default_modes
from fastmargin.errors import InputError
from fastmargin.io.slides import Slide
from fastmargin.io.slides.channels import ChannelChoice
from fastmargin.learning import trees
from fastmargin.networks.backbones import importance_network
from fastmargin.networks.weights import Weights, read_weights_file

logger = logging.getLogger(__name__)

ORIENTATIONS = 8


def train(
    table: str | os.PathLike[str],
    *,
    feature_weights: str | os.PathLike[str] | None = None,
    importance_weights: str | os.PathLike[str] | None = None,
    channels: ChannelChoice | None = None,
    synthetic: bool = False,
    device: str | torch.device = "auto",
    precision: str = "auto",
    engine: str = "auto",
    threads: int | None = None,
    progress: bool | None = None,
    **settings: Any,
) -> Model:
    """Train on a CSV table with the columns file, label and, optionally, patient.

    Each valid patch takes its slide's label, in all eight flips and right-angle rotations.

    Args:
        feature_weights, importance_weights: safetensors files to use in place of the published
            weights. The model carries them.
        channels: As for `open_slide`.
        synthetic: Marks the model, and all its results, as trained on synthetic images.
        device, precision, engine, threads: As for `Classifier`.
        progress: Whether to show progress bars on standard error; by default, if it is a terminal.
        settings: Any field of `Settings`.
    """
    # Whatever can be refused is refused before the long work.
    plan = choose(device, engine, precision)
    cohort = Cohort(table, _settings(settings), channels)
    importance = _weights(cohort.settings.importance_network, importance_weights)
    with default_modes():
        importance_network(importance)
    features = _weights(cohort.settings.feature_network, feature_weights)

    hidden = None if progress is None else not progress
    blocks, slides = [], []
    with (
        contextlib.closing(open_backend(plan, threads, features, None)) as backend,
        tqdm(cohort.files, "features", unit="slide", disable=hidden) as files,
    ):
        for file, record in zip(files, cohort.records, strict=True):
            with cohort.open(file) as slide:
                blocks.append(_features(slide, backend, cohort.settings))
            slides.append(dataclasses.replace(record, patches=len(blocks[-1]) // ORIENTATIONS))
            if not len(blocks[-1]):
                logger.warning("%s has no valid patch, and adds nothing", file.path)
    for label in ("benign", "malignant"):
        if not any(slide.patches for slide in slides if slide.label == label):
            raise InputError(f"{table}: no {label} slide has a cell with enough tissue to train on")

    malignant = np.repeat([s.label == "malignant" for s in slides], [len(b) for b in blocks])
    with tqdm(desc="trees", total=trees.ROUNDS, unit="tree", disable=hidden) as bar:
        fitted = trees.fit_trees(
            _drain(blocks), malignant, threads=backend.threads, after_round=bar.update
        )

    given = [(features, feature_weights), (importance, importance_weights)]
    return Model(
        settings=dataclasses.replace(
            cohort.settings, feature_network=features.name, importance_network=importance.name
        ),
        feature_sha256=features.sha256,
        importance_sha256=importance.sha256,
        training=Training(
            slides=tuple(slides),
            synthetic=bool(synthetic),
            finished=datetime.datetime.now(datetime.UTC).isoformat(timespec="seconds"),
            device=str(plan.device),
            engine=plan.engine,
            precision=plan.precision,
            versions=versions(),
        ),
        trees=fitted,
        weights={weights.sha256: weights.data for weights, file in given if file is not None},
    )


def _settings(given: dict[str, Any]) -> Settings:
    known = [setting.name for setting in dataclasses.fields(Settings)]
    if unknown := sorted(given.keys() - known):
        raise InputError(f"there is no setting {unknown[0]!r}; the settings are {', '.join(known)}")
    return Settings(**given)


def _weights(name: str, file: str | os.PathLike[str] | None) -> Weights:
    if file is None:
        return Weights.published(name)
    return Weights.of_bytes(name, read_weights_file(file))


def _features(slide: Slide, backend: Backend, settings: Settings) -> NDArray[np.float32]:
    """A row for each orientation of each valid patch, in an order that no thread race changes."""
    batches: dict[int, NDArray[np.float32]] = {}

    def keep(ids: Ids, features: NDArray[np.float32]) -> None:
        batches[int(ids[0])] = features.copy()  # the backend's buffer may be pinned memory

    job = Job(*pipeline.lay_grid(slide, settings), settings, keep, Stopwatch())
    pipeline.survey(slide, backend, job, orientations=ORIENTATIONS)
    if not batches:
        return np.empty((0, 0), np.float32)
    return np.concatenate([batches[first] for first in sorted(batches)])


def _drain(blocks: list[NDArray[np.float32]]) -> NDArray[np.float32]:
    """The blocks as one array. Each is freed once copied, so the features never exist twice."""
    end = sum(len(block) for block in blocks)
    joined = np.empty((end, max(block.shape[1] for block in blocks)), np.float32)
    while blocks:
        if len(block := blocks.pop()):
            joined[end - len(block) : end] = block
            end -= len(block)
    return joined
