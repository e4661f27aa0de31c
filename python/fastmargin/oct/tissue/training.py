"""Fine-tuning a ResNet on labelled sub-images."""

import functools
import os
from dataclasses import dataclass
from typing import Any

import numpy as np
import safetensors.torch
import torch
from numpy.typing import NDArray

from fastmargin.engines.torch_state import thread_count
from fastmargin.io.atomic import make_folder
from fastmargin.learning import loop, losses
from fastmargin.learning.checkpoints import weights_of
from fastmargin.learning.placement import place
from fastmargin.learning.settings import from_keywords
from fastmargin.learning.splits import hold_out
from fastmargin.networks.backbones import versions
from fastmargin.networks.weights import Weights
from fastmargin.oct.tissue import network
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

_VALIDATION_SHARE = 0.2
_DECAY = loop.step_decay((50, 100), 0.316)


def train(
    table: str | os.PathLike[str],
    *,
    weights: str | os.PathLike[str] | None = None,
    checkpoints: str | os.PathLike[str] | None = None,
    device: str = "auto",
    precision: str = "auto",
    threads: int | None = None,
    progress: bool = True,
    **options: Any,
) -> Model:
    """Train on a table with the columns file, outlines and patient.

    Args:
        weights: A safetensors file to start from, in place of the network's published weights.
        checkpoints: A folder for the state of training, from which the same call resumes.
        precision: auto, fp32 or bf16.
        progress: Whether to show progress bars, where standard error is a terminal.
        options: Any field of `Settings` or `Schedule`; and voxel_um, scale, axes, dataset,
            calibration and noise_db, which hold for every volume.
    """
    settings, schedule, reading = from_keywords(options, Settings, Schedule, Reading)
    cohort = Cohort(table, settings, reading)
    trainer = new_trainer(settings, schedule, weights, checkpoints, device, precision, threads)
    examples = cohort.examples(training_depths_um(settings, schedule), threads, progress)
    everything = np.arange(len(examples.label))
    return trainer.fit(examples, everything, settings, "training" if progress else None)


@dataclass(frozen=True)
class Trainer:
    schedule: Schedule
    initial: Weights
    checkpoints: str | os.PathLike[str] | None
    device: torch.device
    precision: str
    threads: int

    def fit(
        self, examples: Examples, rows: NDArray[np.int64], settings: Settings, title: str | None
    ) -> Model:
        """Nothing outside `rows` shapes the model."""
        labels, seed = examples.label[rows], self.schedule.seed
        split = hold_out(labels, np.arange(len(rows)), _VALIDATION_SHARE, seed)
        pixels = examples.pixels[:, :, CHANNELS[settings.inputs]]
        training = pixels[rows[split.train]], labels[split.train]
        validation = pixels[rows[split.test], 0], labels[split.test]
        normalization = network.fit_normalization(training[0][:, 0])

        module = network.new_network(self.initial, settings, seed)
        unseen = settings, self.schedule, normalization, versions()
        curves = loop.fit(
            module,
            training,
            validation,
            self._recipe(labels, normalization, settings.input_px),
            device=self.device,
            precision=self.precision,
            threads=self.threads,
            checkpoints=loop.Checkpoints(self.checkpoints, unseen) if self.checkpoints else None,
            progress=title,
        )
        record = Training(
            schedule=self.schedule,
            patients=len(set(examples.patient[rows])),
            sub_images=count_classes(labels),
            curves=curves,
            initial_sha256=self.initial.sha256,
            synthetic=examples.synthetic,
            device=str(self.device),
            precision=self.precision,
            versions=versions(),
        )
        weights = safetensors.torch.save(weights_of(module))
        return Model(settings, examples.scanner, normalization, record, weights=weights)

    def _recipe(
        self, labels: NDArray[np.int64], normalization: Normalization, side: int
    ) -> loop.Recipe:
        schedule = self.schedule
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


def new_trainer(
    settings: Settings,
    schedule: Schedule,
    weights: str | os.PathLike[str] | None,
    checkpoints: str | os.PathLike[str] | None,
    device: str,
    precision: str,
    threads: int | None,
) -> Trainer:
    """Whatever can be refused is refused here, before the long work."""
    placement, count = place(device, precision), thread_count(threads)
    initial = Weights.initial(settings.network, weights)
    network.new_network(initial, settings, schedule.seed)
    if checkpoints:
        make_folder(checkpoints)
    precision = "bf16" if placement.bf16 else "fp32"
    return Trainer(schedule, initial, checkpoints, placement.device, precision, count)
