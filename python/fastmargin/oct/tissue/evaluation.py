"""Cross-validation by patient, of one network or several on the same folds."""

import dataclasses
import itertools
import os
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from fastmargin.errors import InputError
from fastmargin.io.plain import document
from fastmargin.learning.settings import from_keywords
from fastmargin.learning.splits import Fold, patient_folds
from fastmargin.learning.trainer import Trainer
from fastmargin.oct.tissue import figures
from fastmargin.oct.tissue.classifier import Classifier
from fastmargin.oct.tissue.cohort import Cohort, Examples, Specimen
from fastmargin.oct.tissue.reading import Reading
from fastmargin.oct.tissue.scanner import Scanner
from fastmargin.oct.tissue.settings import CLASSES, COMPARED, Schedule, Settings, training_depths_um
from fastmargin.oct.tissue.training import FineTuning, initial_weights
from fastmargin.ops.arrays import whole_number


@dataclass(frozen=True)
class TestedSubImages:
    """One value for each, in the order of every network's `probabilities`."""

    specimen: list[int]
    row: list[int]
    col: list[int]
    label: list[int]  # in CLASSES
    fold: list[int]


@dataclass(frozen=True, repr=False)
class Evaluation:
    networks: dict[str, figures.NetworkFigures]  # by what they see
    comparisons: tuple[figures.Comparison, ...]  # of each pair
    folds: int
    specimens: tuple[Specimen, ...]
    sub_images: TestedSubImages
    synthetic: bool
    settings: dict[str, Any]  # the fields of Settings and Schedule that all networks share
    scanner: Scanner
    device: str
    precision: str  # of training
    versions: dict[str, str]

    def to_dict(self) -> dict[str, Any]:
        """As JSON holds it, with null for NaN."""
        return document(self, classes=CLASSES)


def evaluate(
    table: str | os.PathLike[str],
    *,
    inputs: str | Sequence[str] = COMPARED,
    folds: int = 10,
    weights: str | os.PathLike[str] | None = None,
    checkpoints: str | os.PathLike[str] | None = None,
    device: str = "auto",
    precision: str = "auto",
    threads: int | None = None,
    progress: bool | None = None,
    **options: Any,
) -> Evaluation:
    """For each of `inputs` and each fold, do all that `train` does and test on those left out.

    The other arguments are as for `train`.
    """
    shared, schedule, reading = from_keywords(options, Settings, Schedule, Reading)
    names = [inputs] if isinstance(inputs, str) else inputs
    networks = {name: dataclasses.replace(shared, inputs=name) for name in names}
    if not networks:
        raise InputError("inputs must name at least one of oct, attenuation and both")
    cohort = Cohort(table, networks.get("oct", shared) if len(networks) == 1 else shared, reading)
    if whole_number("folds", folds, least=2) > len(cohort.patients):
        raise InputError(
            f"{table}: it has {len(cohort.patients)} patients, too few for {folds} folds"
        )
    trainer = Trainer(checkpoints, device, precision, threads, progress)
    tuning = FineTuning(trainer, schedule, initial_weights(shared, weights))

    examples = cohort.examples(training_depths_um(shared, schedule), threads, progress)
    splits = patient_folds(
        np.array(CLASSES)[examples.label], examples.patient, folds, schedule.seed
    )
    found = {
        name: _cross_validate(tuning, examples, splits, settings)
        for name, settings in networks.items()
    }
    fold_of = np.empty(len(examples.label), int)
    for number, split in enumerate(splits):
        fold_of[split.test] = number
    columns = examples.specimen, *examples.position.T, examples.label, fold_of
    return Evaluation(
        networks=found,
        comparisons=tuple(_compare(found, *pair) for pair in itertools.combinations(found, 2)),
        folds=len(splits),
        specimens=examples.specimens,
        sub_images=TestedSubImages(*(column.tolist() for column in columns)),
        synthetic=examples.synthetic,
        settings={k: v for k, v in (vars(shared) | vars(schedule)).items() if k != "inputs"},
        scanner=examples.scanner,
        **trainer.record(),
    )


def _cross_validate(
    tuning: FineTuning, examples: Examples, splits: list[Fold], settings: Settings
) -> figures.NetworkFigures:
    probabilities = np.empty((len(examples.label), len(CLASSES)), np.float32)
    curves, unlike = [], 0
    for number, split in enumerate(splits, 1):
        title = f"{settings.inputs}, fold {number} of {len(splits)}"
        model = tuning.fit(examples, split.train, settings, title)
        curves.append(model.training.curves)
        with tuning.trainer.tester(Classifier, model) as warm:
            for specimen in np.unique(examples.specimen[split.test]):
                own = examples.specimen == specimen
                probabilities[own] = warm.probabilities(examples.pixels[own, 0])
                unlike += int(warm.unlike_training(examples.pixels[own, 0]).sum())
    return figures.network_figures(
        examples.label, probabilities, examples.patient, splits, curves, unlike
    )


def _compare(
    networks: dict[str, figures.NetworkFigures], first: str, second: str
) -> figures.Comparison:
    theirs = networks[second].metrics
    p_values = {
        name: figures.wilcoxon_p(spread.folds, theirs[name].folds)
        for name, spread in networks[first].metrics.items()
    }
    return figures.Comparison(first, second, p_values)
