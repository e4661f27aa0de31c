"""Networks tested on images that neither training nor early stopping has seen."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastmargin.errors import InputError
from fastmargin.her2.cohort import Cohort, Examples
from fastmargin.her2.figures import Figures, figures_of
from fastmargin.her2.model import Model, Training
from fastmargin.her2.scorer import Scorer, require_like_scale
from fastmargin.her2.settings import PROPOSED, SCORES, VARIANTS, Settings, of_variant
from fastmargin.her2.tiles import stained_share
from fastmargin.her2.training import FineTuning, validation_split
from fastmargin.io.plain import document
from fastmargin.io.slides.channels import ChannelChoice
from fastmargin.learning.splits import Fold, patient_folds
from fastmargin.learning.trainer import Trainer
from fastmargin.networks.weights import full_name


@dataclass(frozen=True)
class TestedImage:
    file: str
    patient: str | None
    label: str
    fold: int


@dataclass(frozen=True)
class Trial:
    figures: Figures
    probabilities: list[list[float]]  # for each tested image
    pale: int  # tested images with too little tissue for `score` to give a score
    settings: Settings
    trainings: tuple[Training, ...]  # of each fold


@dataclass(frozen=True, repr=False)
class Evaluation:
    networks: dict[str, Trial]
    design: str  # "test_split", "cross_validation" or "trained_model"
    classes: tuple[str, ...]
    patients_known: bool  # if not, one patient may be on both sides of a split
    synthetic: bool
    copies_left_out: int  # training images that are also in the test split
    images: tuple[TestedImage, ...]

    def to_dict(self) -> dict[str, Any]:
        """As JSON holds it, with null for NaN."""
        return document(self)


def evaluate(
    table: str | os.PathLike[str],
    *,
    variant: str | Sequence[str] = PROPOSED,
    folds: int | None = None,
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
) -> Evaluation:
    """Train each variant, or "all", and test it on the test split or else over `folds` (5).

    `weights` may be a folder of files named NETWORK.safetensors; those that it lacks are fetched.
    The other arguments are as for `train`.
    """
    names = [variant] if isinstance(variant, str) else list(variant)
    plans = {name: of_variant(name, options) for name in (VARIANTS if "all" in names else names)}
    if not plans:
        raise InputError("variant must name at least one")
    cohort, seed = (
        Cohort(table, classes, pixel_size_um, channels),
        next(iter(plans.values()))[1].seed,
    )
    tests = _folds(cohort, folds, seed)
    splits = [validation_split(cohort, fold.train, seed) for fold in tests]
    trainer, tunings = Trainer(checkpoints, device, precision, threads, progress), {}
    for name, (settings, schedule) in plans.items():
        cohort.layouts(settings)
        file = _weights_file(weights, settings.network)
        tunings[name] = FineTuning(trainer, settings, schedule, file)

    trials, examples = {}, None
    images = np.union1d(cohort.train, cohort.test)
    for name, tuning in tunings.items():
        settings = tuning.settings
        if examples is None or examples.pixels.shape[1] != settings.input_px:
            examples = cohort.examples(images, settings, trainer.threads, progress=progress)
        found, trainings = [], []
        for number, (fold, split) in enumerate(zip(tests, splits, strict=True), 1):
            title = f"{name}, fold {number} of {len(tests)}" if len(tests) > 1 else name
            model = tuning.fit(cohort, examples, split, title)
            trainings.append(model.training)
            with trainer.tester(Scorer, model) as scorer:
                found.append(_image_probabilities(scorer, examples, fold.test))
        trials[name] = _trial(cohort, examples, tests, np.vstack(found), settings, trainings)
    design = "test_split" if len(cohort.test) else "cross_validation"
    return _evaluation(cohort, tests, trials, design)


def evaluate_model(
    table: str | os.PathLike[str],
    model: Model | str | os.PathLike[str],
    *,
    channels: ChannelChoice | None = None,
    pixel_size_um: float | None = None,
    device: str = "auto",
    precision: str = "auto",
    engine: str = "auto",
    threads: int | None = None,
    progress: bool | None = None,
) -> Evaluation:
    """Test a trained model on the test split, or with none on every image.

    Precision "auto" is fp32 here, so that the figures hold on any machine.
    """
    precision = "fp32" if precision == "auto" else precision
    model = Model.of(model)
    cohort = Cohort(table, model.classes, pixel_size_um, channels)
    require_like_scale(table, model, is_known=cohort.scale_known)
    images = cohort.test if len(cohort.test) else cohort.train
    with Scorer(model, device, precision, engine, threads) as scorer:
        examples = cohort.examples(images, model.settings, scorer.threads, progress=progress)
        found = _image_probabilities(scorer, examples, images)
    tests = [Fold(images[:0], images)]
    trial = _trial(cohort, examples, tests, found, model.settings, [model.training])
    return _evaluation(cohort, tests, {"model": trial}, "trained_model")


def _folds(cohort: Cohort, count: int | None, seed: int) -> list[Fold]:
    if not len(cohort.test):
        labels = np.array(cohort.classes)[cohort.label]
        return patient_folds(labels, cohort.group, 5 if count is None else count, seed)
    if count is not None:
        raise InputError(f"{cohort.source}: it has a test split of its own; give no folds")
    return [Fold(cohort.train, cohort.test)]


def _weights_file(
    weights: str | os.PathLike[str] | None, network: str
) -> str | os.PathLike[str] | None:
    if weights is None or not Path(weights).is_dir():
        return weights
    file = Path(weights, f"{full_name(network)}.safetensors")
    return file if file.exists() else None


def _image_probabilities(
    scorer: Scorer, examples: Examples, images: NDArray[np.int64]
) -> NDArray[np.float64]:
    rows = examples.rows_of(images)
    weighted = scorer.probabilities(examples.pixels[rows]) * examples.weight[rows, None]
    sums = np.zeros((len(images), weighted.shape[1]))
    np.add.at(sums, np.searchsorted(images, examples.image[rows]), weighted)
    return sums


def _trial(
    cohort: Cohort,
    examples: Examples,
    tests: list[Fold],
    probabilities: NDArray[np.float64],
    settings: Settings,
    trainings: list[Training],
) -> Trial:
    images = np.concatenate([fold.test for fold in tests])
    figures = figures_of(cohort.label[images], probabilities, cohort.group[images], cohort.classes)
    rows = examples.rows_of(images)
    pale = sum(stained_share(examples.pixels[row]) < settings.min_tissue for row in rows)
    return Trial(figures, probabilities.tolist(), pale, settings, tuple(trainings))


def _evaluation(
    cohort: Cohort, tests: list[Fold], trials: dict[str, Trial], design: str
) -> Evaluation:
    tested = [(cohort.files[k], number) for number, fold in enumerate(tests) for k in fold.test]
    trained_on_synthetic = any(trial.trainings[0].synthetic for trial in trials.values())
    return Evaluation(
        networks=trials,
        design=design,
        classes=cohort.classes,
        patients_known=cohort.patients_known,
        synthetic=cohort.synthetic or trained_on_synthetic,
        copies_left_out=len(cohort.files) - len(cohort.train) - len(cohort.test),
        images=tuple(
            TestedImage(file.row.cells["file"], file.patient, file.label, number)
            for file, number in tested
        ),
    )
