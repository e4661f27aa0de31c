"""Calibrating int8 and fp8 on a cohort, and measuring what they do to its patches' labels."""

import contextlib
import functools
import logging

import numpy as np
import torch
from numpy.typing import NDArray

from fastmargin import ops
from fastmargin.duv import pipeline
from fastmargin.duv.backends import calibrate, device_errors, open_backend
from fastmargin.duv.backends.base import reference_of
from fastmargin.duv.backends.lender import Lender
from fastmargin.duv.model import Agreement
from fastmargin.duv.study.cohort import UNLABELLED
from fastmargin.duv.study.extraction import Description, Request, describe
from fastmargin.duv.study.study import Cases, Study
from fastmargin.engines.calibration import Calibration
from fastmargin.engines.plan import choose, low_precision_plans
from fastmargin.engines.runner import Runner
from fastmargin.errors import FastMarginError, InputError
from fastmargin.learning import trees
from fastmargin.learning.splits import Fold, patient_folds
from fastmargin.networks.backbones import Network, feature_network

logger = logging.getLogger(__name__)

_CALIBRATED, _COMPARED = 32, 512  # patches
_MAX_JUDGE_ROWS = 4096

Patch = NDArray[np.int64]  # rows of a case, and the number of a valid patch in it


def calibrate_and_compare(study: Study) -> tuple[Calibration | None, dict[str, Agreement]]:
    """The calibration, and the agreement with fp32 of each arithmetic that this machine has."""
    network = feature_network(study.features)
    labelled = _labelled(study, study.everything)
    calibration = _calibrate(study, network, labelled)
    plans = low_precision_plans(study.plan.device if study.tries_tensorrt else torch.device("cpu"))
    if calibration is None or not plans:
        return calibration, {}

    patches = _some(labelled, _COMPARED)
    pixels = _gather(study, network, patches)
    reference, judges, agreement = reference_of(network), _judges(study, labelled, patches), {}

    def labels(features: NDArray[np.float32]) -> NDArray[np.bool_]:
        probability = np.concatenate([judge(features[rows]) for judge, rows in judges])
        return probability > study.settings.patch_threshold

    plain = choose(study.plan.device, "auto", "fp32")
    with device_errors(), Runner(reference, plain, study.threads) as runner:
        exact = runner(pixels)
    for plan in plans:
        try:
            with (
                device_errors(),
                Runner(reference, plan, study.threads, calibration=calibration) as runner,
            ):
                rounded = runner(pixels)
            share = float(np.mean(labels(rounded) == labels(exact)))
        except FastMarginError as error:  # the model is whole without it
            logger.warning("%s will not be chosen: %s", plan.arithmetic, error)
            continue
        error_ = float(np.linalg.norm(rounded - exact) / np.linalg.norm(exact))
        agreement[plan.arithmetic] = Agreement(share, len(patches), error_)
    return calibration, agreement


def describe_rounded(study: Study, fold: Fold) -> list[Description]:
    """The fold's test cases in the study's own precision, calibrated on its training cases."""
    calibration = _calibrate(study, feature_network(study.features), _labelled(study, fold.train))
    backend = open_backend(study.plan, study.threads, study.features, None, calibration=calibration)
    with contextlib.closing(Lender(backend)) as lender:
        return [
            study.descriptions[case].with_features_of(
                describe(study.settings, lender, Request(study.cohort.cases[case], 1))
            )
            for case in fold.test
        ]


def _calibrate(study: Study, network: Network, labelled: Patch) -> Calibration | None:
    pixels = _gather(study, network, _some(labelled, _CALIBRATED))
    return calibrate(study.features, pixels, study.threads)


def _labelled(study: Study, cases: Cases) -> Patch:
    numbers = [np.flatnonzero(study.patch_labels[case] != UNLABELLED) for case in cases]
    return np.column_stack([cases.repeat([len(n) for n in numbers]), np.concatenate(numbers)])


def _some(rows: np.ndarray, most: int) -> np.ndarray:
    return rows[np.sort(np.random.default_rng(0).permutation(len(rows))[:most])]


def _gather(study: Study, network: Network, patches: Patch) -> NDArray[np.float32]:
    pixels = np.empty((len(patches), network.side, network.side, 3), np.float32)
    slots = iter(pixels[:, None])
    for case in np.unique(patches[:, 0]):
        valid = study.descriptions[case].valid
        cells = np.zeros_like(valid)
        cells.flat[np.flatnonzero(valid)[patches[patches[:, 0] == case, 1]]] = True
        with study.cohort.cases[case].open(study.settings) as (slide, grid, _):
            for window in pipeline.cut_out(slide, grid, cells, study.threads):
                ops.gather_patches(
                    window.pixels,
                    [(0, 0, *window.pixels.shape[:2])],
                    mean=network.mean,
                    std=network.std,
                    channel_order=window.channel_order,
                    white_level=study.settings.white_level,
                    out=next(slots),
                    threads=1,
                )
    return pixels


def _judges(study: Study, labelled: Patch, patches: Patch) -> list[tuple[trees.Trees, Cases]]:
    """For each half of the patients: trees that never saw it, and its rows of `patches`.

    The model's own trees have learnt these very patches, and would agree through any rounding.
    """
    taught = _some(labelled, _MAX_JUDGE_ROWS)
    malignant = np.array([study.patch_labels[case][number] == 1 for case, number in taught])
    features = np.array([study.descriptions[case].features[number, 1] for case, number in taught])
    try:
        owners = study.cohort.patients[taught[:, 0]]
        first = owners[patient_folds(malignant, owners, 2, 0)[0].test]
        is_first = [np.isin(study.cohort.patients[each[:, 0]], first) for each in (taught, patches)]
    except InputError:  # a class has one patient: alternate patches will have to do
        is_first = [_some(np.arange(len(labelled)), len(e)) % 2 == 0 for e in (taught, patches)]

    def judge(half: bool, threads: int) -> tuple[trees.Trees, Cases]:
        other = is_first[0] != half
        fitted = trees.fit_trees(features[other], malignant[other], threads=threads)
        return trees.Trees(fitted), np.flatnonzero(is_first[1] == half)

    halves = [half for half in (True, False) if half in is_first[1]]
    return study.side_by_side([functools.partial(judge, half) for half in halves], features.nbytes)
