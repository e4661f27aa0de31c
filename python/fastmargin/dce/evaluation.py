"""The networks, trained and tested on the same splits by patient."""

import dataclasses
import itertools
import os
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from fastmargin.dce import figures
from fastmargin.dce.cohort import Cache, Entry, prepare_all, read_cases
from fastmargin.dce.model import Model
from fastmargin.dce.predictor import Predictor
from fastmargin.dce.prepared import Prepared
from fastmargin.dce.result import Result
from fastmargin.dce.settings import NETWORKS, Preparation, Schedule, Settings
from fastmargin.dce.splits import Split, patients_of, splits_for_evaluation
from fastmargin.dce.training import fit, warn_of_doubts
from fastmargin.errors import InputError
from fastmargin.io.plain import document
from fastmargin.learning.curves import Curves
from fastmargin.learning.metrics import BinaryFigures
from fastmargin.learning.settings import from_keywords
from fastmargin.learning.trainer import Trainer


@dataclass(frozen=True)
class TestedCase:
    file: str  # as the table has it
    patient: int  # a number of our own
    truth: str
    fold: int


@dataclass(frozen=True, repr=False)
class Performance:
    test: BinaryFigures | None  # None where no case has a score
    validation: BinaryFigures | None  # only of a table's own split; it chose the epoch
    box_overlap: float | None  # the detector's mean intersection over union, in the test cases
    curves: tuple[Curves, ...]  # of each fold
    results: tuple[Result, ...]  # of each tested case
    model: Model | None  # only of a table's own split


@dataclass(frozen=True, repr=False)
class Evaluation:
    networks: dict[str, Performance]
    comparisons: tuple[figures.Comparison, ...]  # of each pair
    cases: tuple[TestedCase, ...]
    folds: int  # 1 for a table's own split
    patients_named: bool
    synthetic: bool
    settings: dict[str, Any]  # those that all networks share
    device: str
    precision: str  # of training
    versions: dict[str, str]

    def to_dict(self) -> dict[str, Any]:
        """As JSON holds it, with null for NaN and no images or weights."""
        kept = ("label", "reason", "score", "evidence")
        networks = {
            name: {key: value for key, value in vars(found).items() if key != "model"}
            | {"results": [{key: getattr(each, key) for key in kept} for each in found.results]}
            for name, found in self.networks.items()
        }
        return document(self, networks=networks)


def evaluate(
    table: str | os.PathLike[str],
    *,
    network: str | Sequence[str] = tuple(NETWORKS),
    folds: int | None = None,
    cache: Cache = True,
    checkpoints: str | os.PathLike[str] | None = None,
    device: str = "auto",
    precision: str = "auto",
    threads: int | None = None,
    progress: bool | None = None,
    **options: Any,
) -> Evaluation:
    """For each network, do all that `train` does and test on the patients left out.

    Without `folds` it follows the table's column split, or else takes 5 folds. The other arguments
    are as for `train`.
    """
    shared, preparation, schedule = from_keywords(options, Settings, Preparation, Schedule)
    names = [network] if isinstance(network, str) else network
    if not names:
        raise InputError(f"network must name one or more of {', '.join(NETWORKS)}")
    chosen = {name: dataclasses.replace(shared, network=name) for name in names}
    trainer = Trainer(checkpoints, device, precision, threads, progress)
    entries = read_cases(table, for_training=True)
    splits = splits_for_evaluation(entries, folds, schedule.seed)
    cases = prepare_all(entries, preparation, cache, trainer.threads, progress)
    warn_of_doubts(entries, cases, splits, list(chosen.values()))

    study = _Study(entries, cases, splits, trainer, schedule)
    found = {name: study.performance(settings) for name, settings in chosen.items()}
    scores = {name: [result.score for result in each.results] for name, each in found.items()}
    truth, patients = study.truth[study.tested], study.patients[study.tested]
    settings = vars(shared) | vars(preparation) | vars(schedule)
    return Evaluation(
        networks=found,
        comparisons=tuple(
            figures.compare((a, b), truth, np.array([scores[a], scores[b]]), patients, study.seed)
            for a, b in itertools.combinations(found, 2)
        ),
        cases=tuple(
            TestedCase(entries[row].name, int(study.patients[row]), entries[row].file.label, fold)
            for fold, split in enumerate(splits)
            for row in split.test
        ),
        folds=len(splits),
        patients_named=entries[0].file.patient is not None,
        synthetic=any(entry.synthetic for entry in entries),
        settings={key: value for key, value in settings.items() if key != "network"},
        **trainer.record(),
    )


@dataclass
class _Study:
    entries: list[Entry]
    cases: list[Prepared]
    splits: list[Split]
    trainer: Trainer
    schedule: Schedule

    def __post_init__(self) -> None:
        self.truth = np.array([entry.file.label == "upgraded" for entry in self.entries])
        self.patients, self.seed = patients_of(self.entries), self.schedule.seed
        self.tested = np.concatenate([split.test for split in self.splits])

    def performance(self, settings: Settings) -> Performance:
        trainer, count = self.trainer, len(self.splits)
        results, curves, validation = [], [], None
        for number, split in enumerate(self.splits, 1):
            title = f"{settings.network}, fold {number} of {count}"
            model = fit(trainer, self.schedule, self.entries, self.cases, split, settings, title)
            curves.append(model.training.curves)
            with trainer.tester(Predictor, model) as warm:
                results += [warm.predict_prepared(self.cases[row]) for row in split.test]
                if count == 1:
                    seen = [warm.predict_prepared(self.cases[row]) for row in split.validation]
                    validation = self._figures(split.validation, seen)
        overlap = None
        if settings.network == "detection-transfer":
            overlap = float(np.mean([figures.box_overlap(result) for result in results]))
        test, kept = self._figures(self.tested, results), model if count == 1 else None
        return Performance(test, validation, overlap, tuple(curves), tuple(results), kept)

    def _figures(self, rows: np.ndarray, results: list[Result]) -> BinaryFigures | None:
        return figures.figures_of(self.truth[rows], results, self.patients[rows], self.seed)
