"""The paper's study on a lab's own cohort: cross-validation that never splits a patient."""

import collections
import dataclasses
import typing
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from fastmargin.duv.model import Tuning
from fastmargin.duv.result import Label, Reason, Result
from fastmargin.duv.settings import RULES, Settings
from fastmargin.duv.study import rounding
from fastmargin.duv.study.case import Case
from fastmargin.duv.study.cohort import CLASSES, UNLABELLED, outline_column
from fastmargin.duv.study.study import File, Study
from fastmargin.duv.study.tuning import Tuner, all_but_one
from fastmargin.duv.study.whole_image import EPOCHS, whole_image_scores
from fastmargin.duv.verdict import score_of
from fastmargin.errors import InputError
from fastmargin.io.plain import document
from fastmargin.learning.metrics import BinaryFigures, binary_figures
from fastmargin.learning.splits import Fold, patient_folds
from fastmargin.ops.arrays import whole_number


@dataclass(frozen=True)
class HeldOut:
    """One slide, as judged by the model of the fold that tested it."""

    file: str
    patient: str | None
    truth: str
    fold: int  # from 1
    scores: dict[str, float]  # by method; NaN with no valid patch
    thresholds: dict[str, float]
    label: Label  # by the chosen or tuned rule, with the safeguards
    reason: Reason | None


@dataclass(frozen=True, eq=False)
class Evaluation:
    # Of `score > threshold`, on the slides that have a valid patch.
    methods: dict[str, BinaryFigures]
    patches: BinaryFigures
    rule: str  # the method that gives the labels
    labels: dict[str, dict[str, int]]  # slides, by their truth and then by their label
    safeguards: dict[str, int]  # slides that each made indeterminate
    tunings: tuple[Tuning, ...]  # of each fold
    folds: int
    seed: int
    patients: int | None  # None where the table names none, and folds may split one
    ready_cut: bool  # each "slide" is one patch
    unoutlined: int  # malignant slides whose patches all take that label
    synthetic: bool
    settings: Settings
    computed: dict[str, str]  # the device, engine and precision, and the libraries' versions
    slides: tuple[HeldOut, ...] = field(repr=False)
    results: tuple[Result, ...] = field(repr=False)
    cases: tuple[Case, ...] = field(repr=False)

    def to_dict(self) -> dict[str, Any]:
        """Every field but the last two, as plain JSON values. NaN becomes None."""
        return document(self, *(each.name for each in dataclasses.fields(self)[:-2]))


def evaluate(
    table: File,
    *,
    tune: float | None = None,
    folds: int = 5,
    seed: int = 0,
    whole_image: bool = False,
    epochs: int = EPOCHS,
    **options: Any,
) -> Evaluation:
    """Cross-validate what `train` does with the same arguments.

    Args:
        tune: A sensitivity. Each fold tunes for it on the other folds alone.
        whole_image: Also compare the feature network, fine-tuned on whole images for `epochs`.
    """
    study = Study(table, **options)
    cohort = study.cohort
    if cohort.ready_cut and not cohort.has_patients:
        raise InputError(
            f"{table}: ready-cut patches need their patients, or one slide's would be both taught "
            "and tested. Add the column patient, or folders CLASS/PATIENT"
        )
    if cohort.ready_cut and whole_image:
        raise InputError("the whole-image baseline needs slides, and these are ready-cut patches")
    epochs = whole_number("epochs", epochs, least=1)
    splits = patient_folds(cohort.labels, cohort.patients, folds, seed)
    tuner = None if tune is None else Tuner(study, tune)
    if tuner and folds < 3:
        raise InputError("tuning within folds needs at least 3 of them")

    # The inner folds are the other outer ones, so the trees that lack two folds serve both.
    inner = [[other.test for other in splits if other is not fold] for fold in splits]
    parts = [fold.train for fold in splits]
    fitted = study.fit_trees(parts + [p for each in inner if tuner for p in all_but_one(each)])

    judged: dict[int, tuple[HeldOut, Result]] = {}
    tunings = []
    for number, fold in enumerate(splits):
        settings = study.settings
        if tuner:
            tunings.append(tuner(inner[number]))
            settings = tunings[-1].applied_to(settings)
        results = _test(study, fold, fitted[number], settings)
        baseline = whole_image_scores(study, fold, epochs, seed).tolist() if whole_image else None
        for k, (case, result) in enumerate(zip(fold.test.tolist(), results, strict=True)):
            scores = {rule: score_of(result.patches, rule) for rule in RULES}
            thresholds = RULES | {study.settings.rule: study.settings.score_threshold}
            if tuner:
                scores["tuned"], thresholds["tuned"] = result.score, result.threshold
            if baseline:
                scores["whole_image"], thresholds["whole_image"] = baseline[k], 0.5
            file = cohort.files[case]
            about = file.row.cells["file"], file.patient, str(cohort.labels[case]), number + 1
            judged[case] = HeldOut(*about, scores, thresholds, result.label, result.reason), result
    slides, results_ = zip(*(judged[case] for case in sorted(judged)), strict=True)
    return _summary(study, slides, results_, tuple(tunings), folds, seed)


def _test(study: Study, fold: Fold, fitted: bytes, settings: Settings) -> list[Result]:
    rounded = rounding.describe_rounded(study, fold) if study.is_calibrated else None
    return study.results(fitted, fold.test, settings, study.appearance(fold.train), rounded)


def _summary(
    study: Study,
    slides: tuple[HeldOut, ...],
    results: tuple[Result, ...],
    tunings: tuple[Tuning, ...],
    folds: int,
    seed: int,
) -> Evaluation:
    cohort = study.cohort
    counts = np.array([len(result.patches) for result in results])
    truth, patients = cohort.labels[counts > 0] == "malignant", cohort.patients[counts > 0]
    scored = [slide for slide, count in zip(slides, counts, strict=True) if count]
    methods = {}
    for method in slides[0].scores:
        score, threshold = np.array([(s.scores[method], s.thresholds[method]) for s in scored]).T
        # Folds may tune to different rules, whose scores compare only from their thresholds.
        ranked = score - threshold if method == "tuned" else score
        methods[method] = binary_figures(truth, score > threshold, ranked, patients, seed)

    labels = np.concatenate(study.patch_labels)
    said, probability = (
        np.concatenate([getattr(result.patches, name) for result in results])[labels != UNLABELLED]
        for name in ("malignant", "probability")
    )
    owners = cohort.patients.repeat(counts)[labels != UNLABELLED]
    verdicts = collections.Counter((slide.truth, str(slide.label)) for slide in slides)
    reasons = collections.Counter(slide.reason for slide in slides)
    made = results[0].provenance
    return Evaluation(
        methods=methods,
        patches=binary_figures(labels[labels != UNLABELLED], said, probability, owners, seed),
        rule="tuned" if tunings else study.settings.rule,
        labels={
            t: {label: verdicts[t, label] for label in (*CLASSES, "indeterminate")} for t in CLASSES
        },
        safeguards={reason: reasons[reason] for reason in typing.get_args(Reason)},
        tunings=tunings,
        folds=int(folds),
        seed=int(seed),
        patients=int(cohort.patients.max()) + 1 if cohort.has_patients else None,
        ready_cut=cohort.ready_cut,
        unoutlined=sum(
            file.label == "malignant" and not outline_column(file) for file in cohort.files
        ),
        synthetic=study.synthetic,
        settings=study.settings,
        computed={key: getattr(made, key) for key in ("device", "engine", "precision")}
        | made.versions,
        slides=slides,
        results=results,
        cases=tuple(cohort.cases),
    )
