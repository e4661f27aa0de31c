"""Training any of the three networks, from random weights."""

import functools
import logging
import os
from typing import Any

import numpy as np
import torch
from torch import nn

from fastmargin.dce.augmentation import augment
from fastmargin.dce.cohort import Cache, Entry, prepare_all, read_cases
from fastmargin.dce.model import Model, Training
from fastmargin.dce.network import Detector, Network
from fastmargin.dce.predictor import Predictor
from fastmargin.dce.prepared import Prepared
from fastmargin.dce.safeguards import doubt_of_case
from fastmargin.dce.settings import CLASSES, NETWORKS, Preparation, Schedule, Settings
from fastmargin.dce.splits import Split, split_for_training
from fastmargin.errors import InputError
from fastmargin.learning import loop, losses, rounding
from fastmargin.learning.checkpoints import weights_file
from fastmargin.learning.settings import from_keywords
from fastmargin.learning.trainer import Trainer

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
    progress: bool | None = None,
    **options: Any,
) -> Model:
    """Train on a table with the columns file, label, mask and patient.

    Args:
        cache: A folder for prepared cases, True for the user's cache, or False to keep nothing.
        checkpoints: A folder for the state of training, from which the same call resumes.
        precision: auto, fp32 or bf16.
        progress: Whether to show bars on standard error; by default, if it is a terminal.
        options: Any field of `Settings`, `Preparation` or `Schedule`.
    """
    settings, preparation, schedule = from_keywords(options, Settings, Preparation, Schedule)
    trainer = Trainer(checkpoints, device, precision, threads, progress)
    entries = read_cases(table, for_training=True)
    split = split_for_training(entries, schedule.seed)
    cases = prepare_all(entries, preparation, cache, trainer.threads, progress)
    warn_of_doubts(entries, cases, [split], [settings])
    model = fit(trainer, schedule, entries, cases, split, settings, "training")

    # The middle slice of many cases calibrates, and whole sequences of the others are compared.
    rows = [k for k in (*split.validation, *split.train) if not doubt_of_case(cases[k], settings)]
    inputs = [cases[row].input_for(settings.network) for row in rows]
    count = min(rounding.CALIBRATED, len(rows) // 2)
    first = np.stack([each[len(each) // 2] for each in inputs[-count:]])
    return rounding.with_rounding(Predictor, model, first, inputs[:-count], trainer)


def warn_of_doubts(
    entries: list[Entry], cases: list[Prepared], splits: list[Split], networks: list[Settings]
) -> None:
    for row in np.unique(np.concatenate([[*s.train, *s.validation] for s in splits])):
        entry, case = entries[row], cases[row]
        for reason in {doubt_of_case(case, settings) for settings in networks} - {None}:
            logger.warning("%s", entry.file.row.error(f"left out of training ({reason})"))


def fit(
    trainer: Trainer,
    schedule: Schedule,
    entries: list[Entry],
    cases: list[Prepared],
    split: Split,
    settings: Settings,
    title: str,
) -> Model:
    """Nothing in `split.test` shapes the model."""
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
    pretraining, design = None, NETWORKS[settings.network]
    if settings.network == "detection-transfer":
        sets = _boxed_slices(training), _boxed_slices(validation)
        recipe = _recipe(
            schedule,
            schedule.detector_learning_rate,
            loss=nn.functional.l1_loss,
            epochs=schedule.detector_epochs,
            batch_size=_DETECTOR_BATCH,
        )
        pretraining = trainer.fit(detector, sets, recipe, schedule, f"{title}, detector")
        network.start_from(detector)

    sets = _examples(training, settings), _examples(validation, settings)
    recipe = _recipe(
        schedule,
        schedule.learning_rate or design.learning_rate,
        loss=losses.weighted_cross_entropy(losses.class_weights(sets[0][1], len(CLASSES))),
        epochs=schedule.epochs,
        batch_size=schedule.batch_size or design.batch_size,
        metrics={"accuracy": losses.accuracy},
    )
    used = training + validation
    spacings = [case.facts.spacing_mm[0] for case, _ in used]
    record = Training(
        schedule=schedule,
        cases={name: sum(label == k for _, label in used) for k, name in enumerate(CLASSES)},
        left_out=len(split.train) + len(split.validation) - len(used),
        slice_mm=(min(spacings), max(spacings)),
        curves=trainer.fit(network, sets, recipe, schedule, title),
        detector_curves=pretraining,
        synthetic=any(entry.synthetic for entry in entries),
        **trainer.record(),
    )
    return Model(settings, cases[0].facts.preparation, record, weights=weights_file(network))


def _recipe(schedule: Schedule, learning_rate: float, **own: Any) -> loop.Recipe:
    return loop.Recipe(
        optimizer=functools.partial(torch.optim.Adam, lr=learning_rate, fused=True),
        patience=schedule.patience,
        augment=functools.partial(augment, noise=schedule.noise),
        prepare=lambda images, targets: (images.float(), targets),
        seed=schedule.seed,
        **own,
    )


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
