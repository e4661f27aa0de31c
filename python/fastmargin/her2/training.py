"""Fine-tuning a network on labelled tiles."""

import functools
import os
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from fastmargin.errors import InputError
from fastmargin.her2 import figures, network
from fastmargin.her2.cohort import Cohort, Examples
from fastmargin.her2.model import Model, Training
from fastmargin.her2.scorer import Scorer
from fastmargin.her2.settings import (
    LEARNING_RATES,
    PROPOSED,
    SCORES,
    Schedule,
    Settings,
    of_variant,
)
from fastmargin.io.slides.channels import ChannelChoice
from fastmargin.learning import loop, losses, rounding
from fastmargin.learning.checkpoints import weights_file
from fastmargin.learning.splits import VALIDATION_SHARE, Fold, hold_out
from fastmargin.learning.trainer import Trainer
from fastmargin.networks.weights import Weights

_OPTIMIZERS: dict[str, Callable[..., torch.optim.Optimizer]] = {
    "adam": functools.partial(torch.optim.Adam, eps=1e-7, fused=True),
    "adagrad": functools.partial(torch.optim.Adagrad, eps=1e-7, initial_accumulator_value=0.1),
}


def train(
    table: str | os.PathLike[str],
    *,
    variant: str = PROPOSED,
    classes: Sequence[str] = SCORES,
    channels: ChannelChoice | None = None,
    pixel_size_um: float | None = None,
    weights: str | os.PathLike[str] | None = None,
    checkpoints: str | os.PathLike[str] | None = None,
    device: str = "auto",
    precision: str = "auto",
    threads: int | None = None,
    progress: bool | None = None,
    **options: Any,
) -> Model:
    """Train on BCI's folder, a table or a folder of class folders. A test split is left out.

    Args:
        variant: One of `VARIANTS`, the networks that the paper compares.
        classes: The labels, from the lowest to the highest.
        channels: As for `open_slide`.
        pixel_size_um: In place of the files' own. A table's column of that name overrides it.
        weights: A safetensors file to start from, in place of the network's published weights.
        checkpoints: A folder for the state of training, from which the same call resumes.
        precision: auto, fp32 or bf16.
        progress: Whether to show bars on standard error; by default, if it is a terminal.
        options: Any field of `Settings` or `Schedule`.
    """
    settings, schedule = of_variant(variant, options)
    cohort = Cohort(table, classes, pixel_size_um, channels)
    split = validation_split(cohort, cohort.train, schedule.seed)
    cohort.layouts(settings)  # before any download
    trainer = Trainer(checkpoints, device, precision, threads, progress)
    tuning = FineTuning(trainer, settings, schedule, weights)
    examples = cohort.examples(cohort.train, settings, trainer.threads, progress=progress)
    model = tuning.fit(cohort, examples, split, "training")
    rows = rounding.drawn(examples.rows_of(split.test), examples.rows_of(split.train))
    first, rest = (examples.pixels[each] for each in rows)
    return rounding.with_rounding(Scorer, model, first, [rest], trainer)


def validation_split(cohort: Cohort, images: NDArray[np.int64], seed: int) -> Fold:
    """These images, as those that train and those that stop the training."""
    labels, groups = cohort.label[images], cohort.group[images]
    for number, name in enumerate(cohort.classes):
        if (count := len(np.unique(groups[labels == number]))) < 2:
            noun = "patients" if cohort.patients_known else "images"
            raise InputError(
                f"{cohort.source}: training and validation need two {noun} labelled {name} "
                f"outside the test set, and have {count}"
            )
    split = hold_out(labels, groups, VALIDATION_SHARE, seed)
    return Fold(images[split.train], images[split.test])


class FineTuning:
    """Weights that do not fit are refused when it is made, before the long work."""

    def __init__(
        self,
        trainer: Trainer,
        settings: Settings,
        schedule: Schedule,
        weights: str | os.PathLike[str] | None,
    ) -> None:
        self.trainer, self.settings, self.schedule = trainer, settings, schedule
        self.initial = Weights.initial(settings.network, weights)
        network.new_network(self.initial, settings, 2, 0)

    def fit(self, cohort: Cohort, examples: Examples, split: Fold, title: str) -> Model:
        """No image outside the split shapes the model."""
        training, validation = (
            (examples.pixels[rows], cohort.label[examples.image[rows]])
            for rows in map(examples.rows_of, (split.train, split.test))
        )
        settings, classes, unseen = self.settings, cohort.classes, (self.settings, self.schedule)
        module = network.new_network(self.initial, settings, len(classes), self.schedule.seed)
        curves = self.trainer.fit(module, (training, validation), self._recipe(), unseen, title)
        used = np.concatenate([split.train, split.test])
        record = Training(
            schedule=self.schedule,
            patients=len(np.unique(cohort.group[used])) if cohort.patients_known else None,
            images=dict(zip(classes, np.bincount(cohort.label[used]).tolist(), strict=True)),
            tiles=len(training[0]) + len(validation[0]),
            scale_known=cohort.scale_known,
            curves=curves,
            initial_sha256=self.initial.sha256,
            synthetic=cohort.synthetic,
            **self.trainer.record(),
        )
        return Model(classes, settings, record, weights=weights_file(module))

    def _recipe(self) -> loop.Recipe:
        schedule = self.schedule
        rate = schedule.learning_rate or LEARNING_RATES[schedule.optimizer]
        pooled = {name: functools.partial(_pooled, name) for name in figures.POOLED}
        return loop.Recipe(
            loss=torch.nn.functional.cross_entropy,
            optimizer=functools.partial(_OPTIMIZERS[schedule.optimizer], lr=rate),
            epochs=schedule.epochs,
            batch_size=schedule.batch_size,
            patience=schedule.patience,
            augment=network.augment if schedule.augmentation == "paper" else lambda *batch: batch,
            prepare=lambda x, y: (network.normalize(x, self.settings).permute(0, 3, 1, 2), y),
            metrics={"accuracy": losses.accuracy, **pooled},
            seed=schedule.seed,
        )


def _pooled(name: str, logits: Tensor, labels: Tensor) -> Tensor:
    """0 where it has no value, since the loop would take NaN for divergence."""
    found = figures.pooled(labels.cpu().numpy(), logits.softmax(1).cpu().numpy())
    return torch.tensor(found[name]).nan_to_num()
