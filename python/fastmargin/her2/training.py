"""Fine-tuning a network on labelled tiles."""

import functools
import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import safetensors.torch
import torch
from numpy.typing import NDArray
from torch import Tensor

from fastmargin.engines.torch_state import thread_count
from fastmargin.errors import InputError
from fastmargin.her2 import figures, network
from fastmargin.her2.cohort import Cohort, Examples
from fastmargin.her2.model import Model, Training
from fastmargin.her2.settings import (
    LEARNING_RATES,
    PROPOSED,
    SCORES,
    Schedule,
    Settings,
    of_variant,
)
from fastmargin.io.atomic import make_folder
from fastmargin.learning import loop, losses
from fastmargin.learning.checkpoints import weights_of
from fastmargin.learning.placement import place
from fastmargin.learning.splits import Fold, hold_out
from fastmargin.networks.backbones import versions
from fastmargin.networks.weights import Weights

_VALIDATION_SHARE = 0.2
_OPTIMIZERS: dict[str, Callable[..., torch.optim.Optimizer]] = {
    "adam": functools.partial(torch.optim.Adam, eps=1e-7, fused=True),
    "adagrad": functools.partial(torch.optim.Adagrad, eps=1e-7, initial_accumulator_value=0.1),
}


def train(
    source: str | os.PathLike[str],
    *,
    variant: str = PROPOSED,
    classes: Sequence[str] = SCORES,
    pixel_size_um: float | None = None,
    weights: str | os.PathLike[str] | None = None,
    checkpoints: str | os.PathLike[str] | None = None,
    device: str = "auto",
    precision: str = "auto",
    threads: int | None = None,
    progress: bool = True,
    **options: Any,
) -> Model:
    """Train on BCI's folder, a table or a folder of class folders. A test split is left out.

    Args:
        variant: One of `VARIANTS`, the networks that the paper compares.
        classes: The labels, from the lowest to the highest.
        pixel_size_um: In place of the files' own. A table's column of that name overrides it.
        weights: A safetensors file to start from, in place of the network's published weights.
        checkpoints: A folder for the state of training, from which the same call resumes.
        precision: auto, fp32 or bf16.
        progress: Whether to show progress bars, where standard error is a terminal.
        options: Any field of `Settings` or `Schedule`.
    """
    settings, schedule = of_variant(variant, options)
    cohort = Cohort(source, classes, pixel_size_um)
    split = validation_split(cohort, cohort.train, schedule.seed)
    cohort.layouts(settings)  # before any download
    trainer = Trainer.ready(settings, schedule, weights, checkpoints, device, precision, threads)
    examples = cohort.examples(cohort.train, settings, trainer.threads, progress=progress)
    return trainer.fit(cohort, examples, split, "training" if progress else None)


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
    split = hold_out(labels, groups, _VALIDATION_SHARE, seed)
    return Fold(images[split.train], images[split.test])


@dataclass(frozen=True)
class Trainer:
    settings: Settings
    schedule: Schedule
    initial: Weights
    checkpoints: str | os.PathLike[str] | None
    device: torch.device
    precision: str
    threads: int

    @classmethod
    def ready(
        cls,
        settings: Settings,
        schedule: Schedule,
        weights: str | os.PathLike[str] | None,
        checkpoints: str | os.PathLike[str] | None,
        device: str,
        precision: str,
        threads: int | None,
    ) -> Self:
        """Whatever can be refused is refused here, before the long work."""
        placement, count = place(device, precision), thread_count(threads)
        initial = Weights.initial(settings.network, weights)
        network.new_network(initial, settings, 2, schedule.seed)
        if checkpoints:
            make_folder(checkpoints)
        precision = "bf16" if placement.bf16 else "fp32"
        return cls(settings, schedule, initial, checkpoints, placement.device, precision, count)

    def fit(self, cohort: Cohort, examples: Examples, split: Fold, title: str | None) -> Model:
        """No image outside the split shapes the model."""
        training, validation = (
            (examples.pixels[rows], cohort.label[examples.image[rows]])
            for rows in (np.isin(examples.image, each) for each in (split.train, split.test))
        )
        settings, classes = self.settings, cohort.classes
        module = network.new_network(self.initial, settings, len(classes), self.schedule.seed)
        unseen = settings, self.schedule, versions()
        curves = loop.fit(
            module,
            training,
            validation,
            self._recipe(),
            device=self.device,
            precision=self.precision,
            threads=self.threads,
            checkpoints=loop.Checkpoints(self.checkpoints, unseen) if self.checkpoints else None,
            progress=title,
        )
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
            device=str(self.device),
            precision=self.precision,
            versions=versions(),
        )
        return Model(classes, settings, record, weights=safetensors.torch.save(weights_of(module)))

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
