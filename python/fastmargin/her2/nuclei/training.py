"""A model from the user's masks."""

import dataclasses
import os
from typing import Any

import numpy as np

from fastmargin.errors import InputError
from fastmargin.her2.nuclei import fitting
from fastmargin.her2.nuclei.detector import NucleusDetector
from fastmargin.her2.nuclei.evaluation import matches_above
from fastmargin.her2.nuclei.keras_files import PUBLISHED_THRESHOLDS
from fastmargin.her2.nuclei.masks import Masked, read_masked
from fastmargin.her2.nuclei.model import ModelSource, NucleusModel, Training
from fastmargin.her2.nuclei.scale import ALIKE
from fastmargin.her2.nuclei.settings import Schedule
from fastmargin.learning.placement import seeded
from fastmargin.learning.settings import from_keywords
from fastmargin.learning.splits import hold_out
from fastmargin.learning.trainer import Trainer
from fastmargin.networks.stardist import Architecture, StarDist

_THRESHOLDS = [step / 20 for step in range(4, 17)]
_OVERLAP = PUBLISHED_THRESHOLDS[1]


def train_nuclei(
    table: str | os.PathLike[str],
    *,
    weights: ModelSource = None,
    pixel_size_um: float | None = None,
    checkpoints: str | os.PathLike[str] | None = None,
    device: str = "auto",
    precision: str = "auto",
    threads: int | None = None,
    progress: bool | None = None,
    **options: Any,
) -> NucleusModel:
    """From a table with the columns file, mask and, if known, patient.

    It fine-tunes the model `weights`, or else begins with random ones. `options` are the fields
    of `Schedule`. With a folder for `checkpoints`, the same call resumes where it was stopped.
    """
    (schedule,) = from_keywords(options, Schedule)
    trainer = Trainer(checkpoints, device, precision, threads, progress)
    network = _first_network(weights, schedule)
    images = read_masked(table, pixel_size_um)
    size_um = _pixel_size_um(table, images)
    training, validation, test = _split(table, images, schedule)
    curves = fitting.fit(trainer, network, training, validation, schedule)

    model = NucleusModel.of_network("trained", network, _THRESHOLDS[0], _OVERLAP)
    model = dataclasses.replace(model, pixel_size_um=size_um)
    with trainer.tester(NucleusDetector, model, min_stained=0) as detector:
        tried = matches_above(detector, validation, _THRESHOLDS)
        best = int(np.argmax([each.f1 for each in tried]))
        tested = matches_above(detector, test, [_THRESHOLDS[best]])[0] if test else None
    record = Training(schedule, len(training), training[0].has_patient, curves, tried[best], tested)
    return dataclasses.replace(model, probability=_THRESHOLDS[best], training=record)


def _pixel_size_um(table: object, images: list[Masked]) -> float | None:
    sizes = [image.pixel_size_um for image in images if image.pixel_size_um]
    if not sizes:
        return None
    if len(sizes) < len(images) or max(sizes) > ALIKE * min(sizes):
        raise InputError(
            f"{table}: its images must be of one magnification, and all or none must state a pixel "
            "size; if the files are wrong, pass --pixel-size-um (pixel_size_um=)"
        )
    return float(np.median(sizes))


def _first_network(start: ModelSource, schedule: Schedule) -> StarDist:
    if start is None:
        with seeded(schedule.seed):
            fitting.initialize(network := StarDist(Architecture()))
        return network
    network = NucleusModel.of(start).network().requires_grad_(True)
    if network.architecture.rays % 4:
        raise InputError("turning a crop needs a number of rays that is a multiple of 4")
    if schedule.crop_px % (stride := network.architecture.stride):
        raise InputError(f"for this model, crop_px must be a multiple of {stride}")
    return network


def _split(table: object, images: list[Masked], schedule: Schedule) -> list[list[Masked]]:
    """For training, validation and testing."""
    shares = {"test": schedule.test_share, "validation": schedule.validation_share}
    needed, found = 2 + bool(schedule.test_share), len({image.group for image in images})
    if found < needed:
        kind = "patients" if images[0].has_patient else "different images"
        raise InputError(
            f"{table}: training needs {needed} {kind}, and there are {found}; with test_share 0 "
            "it needs 2"
        )
    parts: dict[str, list[Masked]] = {}
    for name, share in shares.items():
        if share:
            groups = [image.group for image in images]
            fold = hold_out(np.zeros(len(images), int), groups, share, schedule.seed)
            parts[name], images = [images[i] for i in fold.test], [images[i] for i in fold.train]
    for name, part in {"training": images, **parts}.items():
        if not any(image.labels.any() for image in part):
            raise InputError(f"{table}: the {name} images hold no nucleus; try another seed")
    return [images, parts["validation"], parts.get("test", [])]
