"""Calibrating a trained network for int8, and measuring what rounding does to its calls."""

import dataclasses
import logging
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from fastmargin.engines.calibrating import calibrate
from fastmargin.engines.plan import choose, low_precision_plans
from fastmargin.errors import FastMarginError
from fastmargin.learning.network_model import LEAST_COMPARED, Agreement, Rounding
from fastmargin.learning.trainer import Trainer
from fastmargin.learning.warm import M, WarmClassifier, margins

logger = logging.getLogger(__name__)

CALIBRATED, MOST_COMPARED = 32, 256  # inputs
# Other patients' inputs may be moved further than any of these was.
_ROOM, _LEAST_SLACK = 2, 0.1


def with_rounding(
    kind: type[WarmClassifier[M]],
    model: M,
    calibrating: NDArray[Any],
    comparing: Iterable[NDArray[Any]],
    trainer: Trainer,
) -> M:
    """The model with its calibration, and the agreement of each arithmetic that this machine has.

    Each of `comparing` goes through the network whole. With too few, the model stays as it is.
    """
    groups, device, threads = list(_first(comparing)), trainer.device, trainer.threads
    if sum(map(len, groups)) < LEAST_COMPARED:
        return model

    def logits(warm: WarmClassifier[M]) -> NDArray[np.float32]:
        return np.concatenate([warm.outputs(group)[1].numpy() for group in groups])

    try:
        with trainer.tester(kind, model) as warm:
            exact, images = logits(warm), warm.network_input(torch.from_numpy(calibrating))
            calibration = calibrate(warm.reference(), images.float(), threads)
    except FastMarginError as error:  # the model is whole without it, and took long to train
        logger.warning("int8 will not be chosen: %s", error)
        return model
    model, agreement = dataclasses.replace(model, rounding=Rounding(calibration)), {}
    plans = [choose(each, "auto", "auto") for each in sorted({device, "cpu"})]
    plans += low_precision_plans(torch.device("cpu")) if calibration else []
    for plan in (plan for plan in plans if plan.precision != "fp32"):
        how = {"device": str(plan.device), "precision": plan.precision}
        try:
            with trainer.tester(kind, model, **how) as warm:
                agreement[warm.plan.arithmetic] = _agreement(logits(warm), exact)
        except FastMarginError as error:
            logger.warning("%s will not be chosen: %s", plan.arithmetic, error)
    return dataclasses.replace(model, rounding=Rounding(calibration, agreement))


def drawn(*sets: NDArray[np.int64]) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """Rows to calibrate on, and others to compare. The first set is the first compared."""
    random = np.random.default_rng(0)
    rows = np.concatenate([random.permutation(each) for each in sets])
    return rows[-CALIBRATED:], rows[:-CALIBRATED][:MOST_COMPARED]


def _first(groups: Iterable[NDArray[Any]]) -> Iterator[NDArray[Any]]:
    count = 0
    for group in groups:
        yield group
        if (count := count + len(group)) >= MOST_COMPARED:
            return


def _agreement(rounded: NDArray[np.float32], exact: NDArray[np.float32]) -> Agreement:
    slack = max(_ROOM * float(np.ptp(rounded - exact, axis=1).max()), _LEAST_SLACK)
    share = float(np.mean(rounded.argmax(1) == exact.argmax(1)))
    return Agreement(len(exact), share, slack, float(np.mean(margins(rounded) < slack)))
