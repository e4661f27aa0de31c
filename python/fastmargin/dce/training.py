"""Training any of the three networks, from random weights."""

import functools
import logging
import os
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import safetensors.torch
import torch
from torch import nn

from fastmargin.dce.augmentation import augment
from fastmargin.dce.cohort import Cache, Entry, prepare_all, read_cases
from fastmargin.dce.model import Model, Training
from fastmargin.dce.network import Detector, Network
from fastmargin.dce.prepared import Prepared
from fastmargin.dce.safeguards import doubt_of_case
from fastmargin.dce.settings import CLASSES, NETWORKS, Preparation, Schedule, Settings
from fastmargin.dce.splits import Split, split_for_training
from fastmargin.engines.torch_state import thread_count
from fastmargin.errors import InputError
from fastmargin.io.atomic import make_folder
from fastmargin.learning import loop, losses
from fastmargin.learning.checkpoints import weights_of
from fastmargin.learning.placement import place
from fastmargin.learning.settings import from_keywords
from fastmargin.networks.backbones import versions

logger = logging.getLogger(__name__)

_DETECTOR_BATCH = 32  # slices

Labelled = list[tuple[Prepared, int]]


def train(
    table: str | os.PathLike[str],
    *,
    cache: Cache = True,
    checkpoints: str | os.PathLike[str] | None = None,
    device: str = "auto",
    precision: str = "auto",
    threads: int | None = None,
    progress: bool = True,
    **options: Any,
) -> Model:
    """Train on a table with the columns file, label, mask and patient.

    Args:
        cache: A folder for prepared cases, True for the user's cache, or False to keep nothing.
        checkpoints: A folder for the state of training, from which the same call resumes.
        precision: auto, fp32 or bf16.
        progress: Whether to show progress bars, where standard error is a terminal.
        options: Any field of `Settings`, `Preparation` or `Schedule`.
    """
    settings, preparation, schedule = from_keywords(options, Settings, Preparation, Schedule)
    trainer = Trainer(schedule, checkpoints, device, precision, threads)
    entries = read_cases(table, for_training=True)
    split = split_for_training(entries, schedule.seed)
    cases = prepare_all(entries, preparation, cache, trainer.threads, progress)
    warn_of_doubts(entries, cases, [settings])
    return trainer.fit(entries, cases, split, settings, "training" if progress else None)


def warn_of_doubts(entries: list[Entry], cases: list[Prepared], networks: list[Settings]) -> None:
    for entry, case in zip(entries, cases, strict=True):
        for reason in {doubt_of_case(case, settings) for settings in networks} - {None}:
            logger.warning("%s", entry.file.row.error(f"left out of training ({reason})"))


class Trainer:
    """Whatever can be refused is refused when it is made, before the long work."""

    def __init__(
        self,
        schedule: Schedule,
        checkpoints: str | os.PathLike[str] | None,
        device: str,
        precision: str,
        threads: int | None,
    ) -> None:
        placement = place(device, precision)
        self.schedule, self.checkpoints, self.threads = schedule, checkpoints, thread_count(threads)
        self.device, self.precision = str(placement.device), "bf16" if placement.bf16 else "fp32"
        if checkpoints:
            make_folder(checkpoints)

    def fit(
        self,
        entries: list[Entry],
        cases: list[Prepared],
        split: Split,
        settings: Settings,
        title: str | None,
    ) -> Model:
        """Nothing in `split.test` shapes the model."""
        schedule, design = self.schedule, NETWORKS[settings.network]
        training, validation = (
            [
                (cases[row], CLASSES.index(entries[row].file.label))
                for row in rows
                if doubt_of_case(cases[row], settings) is None
            ]
            for rows in (split.train, split.validation)
        )
        if len({label for _, label in training}) < len(CLASSES) or not validation:
            raise InputError(
                "too few cases pass the safeguards: training needs both labels, and validation a "
                "case. `fastmargin dce prepare` shows each"
            )
        with loop.seeded(schedule.seed):
            network, detector = Network(settings), Detector(settings.width)
        pretraining = None
        if settings.network == "detection-transfer":
            pretraining = self._run(
                detector,
                (_boxed_slices(training), _boxed_slices(validation)),
                _Stage(
                    nn.functional.l1_loss,
                    schedule.detector_learning_rate,
                    schedule.detector_epochs,
                    _DETECTOR_BATCH,
                    {},
                ),
                title and f"{title}, detector",
            )
            network.start_from(detector)

        sets = _examples(training, settings), _examples(validation, settings)
        stage = _Stage(
            losses.weighted_cross_entropy(losses.class_weights(sets[0][1], len(CLASSES))),
            schedule.learning_rate or design.learning_rate,
            schedule.epochs,
            schedule.batch_size or design.batch_size,
            {"accuracy": losses.accuracy},
        )
        curves = self._run(network, sets, stage, title)
        used = training + validation
        spacings = [case.facts.spacing_mm[0] for case, _ in used]
        record = Training(
            schedule=schedule,
            cases={name: sum(label == k for _, label in used) for k, name in enumerate(CLASSES)},
            left_out=len(split.train) + len(split.validation) - len(used),
            slice_mm=(min(spacings), max(spacings)),
            curves=curves,
            detector_curves=pretraining,
            synthetic=any(entry.synthetic for entry in entries),
            device=self.device,
            precision=self.precision,
            versions=versions(),
        )
        weights = safetensors.torch.save(weights_of(network))
        return Model(settings, cases[0].facts.preparation, record, weights=weights)

    def _run(
        self,
        network: nn.Module,
        sets: tuple[loop.Examples, loop.Examples],
        stage: "_Stage",
        title: str | None,
    ) -> loop.Curves:
        recipe = loop.Recipe(
            loss=stage.loss,
            optimizer=functools.partial(torch.optim.Adam, lr=stage.learning_rate, fused=True),
            epochs=stage.epochs,
            batch_size=stage.batch_size,
            patience=self.schedule.patience,
            augment=functools.partial(augment, noise=self.schedule.noise),
            prepare=lambda images, targets: (images.float(), targets),
            metrics=stage.metrics,
            seed=self.schedule.seed,
        )
        unseen = self.schedule, versions()
        return loop.fit(
            network,
            *sets,
            recipe,
            device=self.device,
            precision=self.precision,
            threads=self.threads,
            checkpoints=loop.Checkpoints(self.checkpoints, unseen) if self.checkpoints else None,
            progress=title,
        )


@dataclass(frozen=True)
class _Stage:
    loss: Callable[..., torch.Tensor]
    learning_rate: float
    epochs: int
    batch_size: int
    metrics: dict[str, loop.Measure]


def _examples(cases: Labelled, settings: Settings) -> loop.Examples:
    inputs = [case.input_for(settings.network) for case, _ in cases]
    labels = np.array([label for _, label in cases])
    if settings.network == "cnn":  # each slice takes its patient's label
        return np.concatenate(inputs), labels.repeat([len(each) for each in inputs])
    return np.stack(inputs), labels


def _boxed_slices(cases: Labelled) -> loop.Examples:
    """The quarters that show some lesion, and its box in each."""
    shown = [(case, np.isfinite(case.boxes[:, 0])) for case, _ in cases]
    images = np.concatenate([case.quarter[rows] for case, rows in shown])
    return images, np.concatenate([case.boxes[rows] for case, rows in shown])
