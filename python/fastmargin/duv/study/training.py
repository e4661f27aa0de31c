"""From labelled slides to a model."""

import datetime
from typing import Any

from fastmargin.duv.classifier import versions
from fastmargin.duv.model import Model, Training, TrainingSlide
from fastmargin.duv.study import rounding
from fastmargin.duv.study.cohort import outline_column
from fastmargin.duv.study.study import File, Study
from fastmargin.duv.study.tuning import Tuner
from fastmargin.learning.splits import patient_folds


def train(
    table: File, *, tune: float | None = None, folds: int = 5, seed: int = 0, **options: Any
) -> Model:
    """Train on a table with the columns file, label and, optionally, patient and outlines.

    Args:
        table: It may also list ready-cut patches, or be a folder of class folders.
        tune: A sensitivity, for which the rule and threshold are chosen by cross-validation.
        folds, seed: Of that cross-validation.
        options: Those of `Study`, among them any field of `Settings`.
    """
    study = Study(table, tune is not None, **options)
    cohort, settings, tuning = study.cohort, study.settings, None
    if tune is not None:
        tuner = Tuner(study, tune)
        tuning = tuner([f.test for f in patient_folds(cohort.labels, cohort.patients, folds, seed)])
        settings = tuning.applied_to(settings)
    (trees,) = study.fit_trees([study.everything])
    calibration, agreement = rounding.calibrate_and_compare(study)

    slides = tuple(
        TrainingSlide(
            sha256=case.sha256,
            label=str(cohort.labels[k]),
            patient=int(cohort.patients[k]) if cohort.has_patients else None,
            outlined=bool(outline_column(cohort.files[k])),
            height=case.height,
            width=case.width,
            pixel_size_um=case.pixel_size_um,
            patches={"benign": int((labels == 0).sum()), "malignant": int((labels == 1).sum())},
        )
        for k, (case, labels) in enumerate(zip(cohort.cases, study.patch_labels, strict=True))
    )
    made = study.descriptions[0]
    return Model(
        settings=settings,
        feature_sha256=study.features.sha256,
        importance_sha256=study.importance.sha256,
        training=Training(
            slides=slides,
            ready_cut=cohort.ready_cut,
            synthetic=study.synthetic,
            finished=datetime.datetime.now(datetime.UTC).isoformat(timespec="seconds"),
            device=made.device,
            engine=made.engine,
            precision=made.precision,
            trees_device=study.trees_device,
            versions=versions(),
            tuning=tuning,
            agreement=agreement,
        ),
        trees=trees,
        appearance=study.appearance(study.everything),
        calibration=calibration,
        weights=study.own_weights,
    )
