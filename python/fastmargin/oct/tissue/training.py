"""Fine-tuning a ResNet on labelled sub-images."""

import functools
import os
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from fastmargin.learning import loop, losses, rounding
from fastmargin.learning.checkpoints import weights_file
from fastmargin.learning.settings import from_keywords
from fastmargin.learning.splits import VALIDATION_SHARE, Fold, hold_out
from fastmargin.learning.trainer import Trainer
from fastmargin.networks.weights import Weights
from fastmargin.oct.tissue import network
from fastmargin.oct.tissue.classifier import Classifier
from fastmargin.oct.tissue.cohort import Cohort, Examples, count_classes
from fastmargin.oct.tissue.model import Model, Normalization, Training
from fastmargin.oct.tissue.reading import Reading
from fastmargin.oct.tissue.settings import (
    CHANNELS,
    CLASSES,
    LEARNING_RATES,
    Schedule,
    Settings,
    training_depths_um,
)

_DECAY = loop.step_decay((50, 100), 0.316)


def train(
    table: str | os.PathLike[str],
    *,
    weights: str | os.PathLike[str] | None = None,
    checkpoints: str | os.PathLike[str] | None = None,
    device: str = "auto",
    precision: str = "auto",
    threads: int | None = None,
    progress: bool | None = None,
    **options: Any,
) -> Model:
    """Train on a table with the columns file, outlines and patient.

    Args:
        weights: A safetensors file to start from, in place of the network's published weights.
        checkpoints: A folder for the state of training, from which the same call resumes.
        precision: auto, fp32 or bf16.
        progress: Whether to show bars on standard error; by default, if it is a terminal.
        options: Any field of `Settings` or `Schedule`; and voxel_um, scale, axes, dataset,
            calibration and noise_db, which hold for every volume.
    """
    settings, schedule, reading = from_keywords(options, Settings, Schedule, Reading)
    cohort = Cohort(table, settings, reading)
    trainer = Trainer(checkpoints, device, precision, threads, progress)
    tuning = FineTuning(trainer, schedule, initial_weights(settings, weights))
    examples = cohort.examples(training_depths_um(settings, schedule), threads, progress)
    everything = np.arange(len(examples.label))
    model = tuning.fit(examples, everything, settings, "training")
    split = tuning.split(examples.label)
    first, rest = (examples.pixels[rows, 0] for rows in rounding.drawn(split.test, split.train))
    return rounding.with_rounding(Classifier, model, first, [rest], trainer)


def initial_weights(settings: Settings, file: str | os.PathLike[str] | None) -> Weights:
    initial = Weights.initial(settings.network, file)
    network.new_network(initial, settings, 0)  # refuses them before the long work
    return initial


@dataclass(frozen=True)
class FineTuning:
    trainer: Trainer
    schedule: Schedule
    initial: Weights

    def split(self, labels: NDArray[np.int64]) -> Fold:
        return hold_out(labels, np.arange(len(labels)), VALIDATION_SHARE, self.schedule.seed)

    def fit(
        self, examples: Examples, rows: NDArray[np.int64], settings: Settings, title: str
    ) -> Model:
        """Nothing outside `rows` shapes the model."""
        labels, schedule = examples.label[rows], self.schedule
        split, pixels = self.split(labels), examples.pixels[:, :, CHANNELS[settings.inputs]]
        training = pixels[rows[split.train]], labels[split.train]
        validation = pixels[rows[split.test], 0], labels[split.test]
        normalization = network.fit_normalization(training[0][:, 0])

        module = network.new_network(self.initial, settings, schedule.seed)
        recipe = _recipe(schedule, labels, normalization, settings.input_px)
        unseen = settings, schedule, normalization
        record = Training(
            schedule=schedule,
            patients=len(set(examples.patient[rows])),
            sub_images=count_classes(labels),
            curves=self.trainer.fit(module, (training, validation), recipe, unseen, title),
            initial_sha256=self.initial.sha256,
            synthetic=examples.synthetic,
            **self.trainer.record(),
        )
        weights = weights_file(module)
        return Model(settings, examples.scanner, normalization, record, weights=weights)


def _recipe(
    schedule: Schedule, labels: NDArray[np.int64], normalization: Normalization, side: int
) -> loop.Recipe:
    rate = schedule.learning_rate or LEARNING_RATES[schedule.loss]
    weighted = losses.weighted_cross_entropy(losses.class_weights(labels, len(CLASSES)))
    return loop.Recipe(
        loss=losses.mcc_loss if schedule.loss == "mcc" else weighted,
        optimizer=functools.partial(torch.optim.AdamW, lr=rate, fused=True),
        epochs=schedule.epochs,
        batch_size=schedule.batch_size,
        patience=schedule.patience,
        schedule=_DECAY,
        augment=network.augment,
        prepare=lambda x, y: (network.network_input(x, normalization, side), y),
        metrics={"accuracy": losses.accuracy, "mcc": losses.mcc},
        seed=schedule.seed,
    )
