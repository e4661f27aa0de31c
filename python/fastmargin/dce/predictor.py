"""A model on an engine, and cases through it."""

import math
import os
import time
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.special import logit
from torch import Tensor

from fastmargin.dce import safeguards
from fastmargin.dce.case import Case
from fastmargin.dce.model import Model
from fastmargin.dce.network import Network
from fastmargin.dce.prepared import Prepared
from fastmargin.dce.preparing import prepare_case
from fastmargin.dce.result import Evidence, Provenance, Result, Timings
from fastmargin.dce.settings import CLASSES, NETWORKS, PHASES
from fastmargin.engines.reference import Reference
from fastmargin.engines.torch_state import default_modes
from fastmargin.errors import InputError
from fastmargin.learning.checkpoints import with_weights
from fastmargin.learning.warm import WarmClassifier


class Predictor(WarmClassifier[Model]):
    """Warm and self-checked when made. Close it, or use it in a `with` block."""

    MODEL = Model

    def predict(self, study: Case | str | os.PathLike[str], **where: Any) -> Result:
        """Of a `Case`, or of a study's path with the other fields of `Case` as keywords."""
        if isinstance(study, Case) and where:
            raise InputError(f"a Case already holds its {next(iter(where))}")
        case = study if isinstance(study, Case) else Case(study, **where)
        self._require_mask(case.mask is not None)
        started = time.perf_counter()
        prepared = prepare_case(case, self.model.preparation, self.threads)
        return self._judged(prepared, case, time.perf_counter() - started)

    def predict_prepared(self, case: Prepared) -> Result:
        if case.facts.preparation != self.model.preparation:
            raise InputError(f"the case must be prepared as the model's: {self.model.preparation}")
        self._require_mask(case.facts.lesion is not None)
        return self._judged(case, None, 0.0)

    def network_input(self, inputs: Tensor) -> Tensor:
        return inputs.permute(0, 2, 3, 1)

    def reference(self) -> Reference:
        name, how = self.model.settings.network, self.model.preparation
        side, channels = how.quarter_px if self._detects else how.region_px, PHASES - 1
        encoder = trained_network(self.model).encoder
        return Reference(name, encoder, side, [0] * channels, [1] * channels)

    @property
    def _detects(self) -> bool:
        return self.model.settings.network == "detection-transfer"

    def _warm_up(self) -> None:
        super()._warm_up()
        self._network = trained_network(self.model)
        del self._network.encoder  # the engine has its own

    def _head(self, features: Tensor) -> Tensor:
        return self._network.slice_logits(features[None])[0]

    def _require_mask(self, is_given: bool) -> None:
        if not is_given and not self._detects:
            title = NETWORKS[self.model.settings.network].title
            raise InputError(f"the {title} needs a mask; only detection-transfer does not")

    def _judged(self, case: Prepared, given: Case | None, prepare_s: float) -> Result:
        started, model, settings = time.perf_counter(), self.model, self.model.settings
        numbers, images = case.slices_for(settings.network), case.input_for(settings.network)
        if self._detects:
            images = np.concatenate([images, case.opposite[None]])
            both = [numbers.index(case.facts.centre_slice), -1]  # breasts, in the centre slice
        score, scores, boxes = self._scored(images, len(numbers), exact=False)
        is_close = abs(logit(score) - logit(settings.threshold)) < self.slack
        if self.slack and boxes is not None:
            is_close = is_close or safeguards.hinges_on_edges(case, boxes[both], settings)
        if is_close:
            score, scores, boxes = self._scored(images, len(numbers), exact=True)

        reason = safeguards.doubt_of_case(case, settings)
        if boxes is not None:
            reason = reason or safeguards.doubt_of_detection(case, boxes[both], settings)
        reason = reason or safeguards.doubt_of_spacing(case, model.training.slice_mm)
        network_s = time.perf_counter() - started
        return Result(
            label="indeterminate" if reason else CLASSES[score > settings.threshold],
            reason=reason,
            score=score,
            evidence=tuple(
                Evidence(number, scores[k], None if boxes is None else tuple(boxes[k].tolist()))
                for k, number in enumerate(numbers)
            ),
            rechecked=len(numbers) if is_close else 0,
            provenance=Provenance(
                lesion=given.lesion if given else None,
                synthetic=model.training.synthetic,
                settings=settings,
                **self._provenance(os.fspath(given.study) if given else None),
            ),
            timings=Timings(prepare_s, network_s, prepare_s + network_s),
            prepared=case,
        )

    @default_modes()
    def _scored(
        self, images: NDArray[np.float16], count: int, *, exact: bool
    ) -> tuple[float, list[float], NDArray[np.float32] | None]:
        """The score of the first `count` slices, the score of each, and a box in every image."""
        if not count:
            return math.nan, [], None
        network, (encoded, logits) = self._network, self.outputs(images, exact=exact)
        logits = logits[:count]  # which no later image has a say in
        scores = logits.softmax(1)[:, 1]
        score = scores.max() if network.lstm is None else logits.mean(0).softmax(0)[1]
        boxes = network.boxes(encoded).numpy() if self._detects else None
        return float(score), scores.tolist(), boxes


def predict(
    study: Case | str | os.PathLike[str],
    model: Model | str | os.PathLike[str],
    *,
    device: str = "auto",
    precision: str = "auto",
    engine: str = "auto",
    threads: int | None = None,
    **where: Any,
) -> Result:
    """`Predictor.predict`, once. For several studies, keep a `Predictor`."""
    with Predictor(model, device, precision, engine, threads) as predictor:
        return predictor.predict(study, **where)


def trained_network(model: Model) -> Network:
    with torch.device("meta"):
        network = Network(model.settings)
    return with_weights(network, model.weights, model.settings.network)
