"""A model on warm engines."""

import contextlib
import dataclasses
import os
import threading
from typing import Self, TypeAlias

import numpy as np
import timm
import torch
import xgboost
from numpy.typing import NDArray

import fastmargin
from fastmargin import ops
from fastmargin.duv import pipeline
from fastmargin.duv.backends import open_backend
from fastmargin.duv.backends.base import Backend, Ids, Job
from fastmargin.duv.model import Model, as_model
from fastmargin.duv.result import Provenance, Result
from fastmargin.duv.timing import Stopwatch
from fastmargin.duv.verdict import Evidence, decide
from fastmargin.engines.plan import choose
from fastmargin.errors import DeviceError, InputError, ModelError
from fastmargin.io.slides import Slide, open_slide
from fastmargin.io.slides.channels import ChannelChoice
from fastmargin.learning.trees import Trees
from fastmargin.networks.weights import Weights
from fastmargin.ops.arrays import Array
from fastmargin.ops.images import ChannelOrder

Image: TypeAlias = str | os.PathLike[str] | Slide | Array
ModelSource: TypeAlias = str | os.PathLike[str] | Model | None


class Classifier:
    """Warm, and checked against fp32 on the CPU, when the constructor returns.

    Calls from several threads are served one at a time.

    Args:
        model: A `.fmm` file or a `Model`.
        device: "auto", "cpu", "cuda" or "cuda:N".
        precision: "auto", "fp32", "bf16" (CPU) or "fp16" (GPU).
        engine: "auto", "onednn" (CPU), "cudnn" (GPU), or "torch" for the plain network.
        threads: CPU threads; by default `torch.get_num_threads()`.
    """

    def __init__(
        self,
        model: ModelSource = None,
        device: str | torch.device = "auto",
        precision: str = "auto",
        engine: str = "auto",
        *,
        threads: int | None = None,
    ) -> None:
        self.model = as_model(model)
        settings = self.model.settings
        plan = choose(device, engine, precision)
        self._trees = Trees(self.model.trees)
        backend = open_backend(
            plan,
            threads,
            _weights(self.model, settings.feature_network, self.model.feature_sha256),
            _weights(self.model, settings.importance_network, self.model.importance_sha256),
        )
        self._backend: Backend | None = backend
        self._lock = threading.Lock()
        self._process = os.getpid()
        self.provenance = Provenance(
            source=None,
            source_version=None,
            channels=None,
            channel_order="rgb",
            model=self.model.fingerprint,
            synthetic=self.model.training.synthetic,
            settings=settings,
            feature_sha256=self.model.feature_sha256,
            importance_sha256=self.model.importance_sha256,
            device=str(plan.device),
            engine=plan.engine,
            precision=plan.precision,
            isa=ops.active_isa(),
            threads=backend.threads,
            versions=versions(),
        )
        try:  # one real pass, which also shows that the trees fit the network
            self.classify(np.full((256, 256, 3), 255, np.uint8))
        except BaseException:
            self.close()
            raise

    def classify(
        self,
        image: Image,
        *,
        channel_order: ChannelOrder = "rgb",
        pixel_size_um: float | None = None,
        channels: ChannelChoice | None = None,
    ) -> Result:
        """Classify a file, an open slide, or a height × width × 3 array of uint8 or uint16."""
        if os.getpid() != self._process:
            raise DeviceError("a Classifier's threads do not survive a fork; make one in the child")
        with self._lock, contextlib.ExitStack() as opened:
            if self._backend is None:
                raise DeviceError("the Classifier is closed")
            watch = Stopwatch()
            if not isinstance(image, Slide):
                with watch.stage("read"):
                    slide = open_slide(
                        image,
                        channels=channels,
                        channel_order=channel_order,
                        pixel_size_um=pixel_size_um,
                    )
                image = opened.enter_context(slide)
            elif (channel_order, pixel_size_um, channels) != ("rgb", None, None):
                raise InputError("an open slide takes its options from open_slide")
            return self._classify(image, self._backend, watch)

    def close(self) -> None:
        """Wait for a call in progress, then free the engines."""
        if os.getpid() == self._process:
            with self._lock:
                backend, self._backend = self._backend, None
            if backend is not None:
                backend.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _classify(self, slide: Slide, backend: Backend, watch: Stopwatch) -> Result:
        settings = self.model.settings
        grid, patch_size = pipeline.lay_grid(slide, settings)
        probability = np.full(grid.shape, np.nan, np.float32)

        def predict(cells: Ids, features: NDArray[np.float32]) -> None:
            with watch.stage("trees"):
                probability.flat[cells] = self._trees(features)

        found = pipeline.survey(slide, backend, Job(grid, patch_size, settings, predict, watch))
        assert found.heat is not None
        with watch.stage("fusion"):
            evidence = Evidence(
                grid=grid,
                patch_size=patch_size,
                pixel_size_um=slide.pixel_size_um,
                foreground=found.foreground,
                valid=found.valid,
                probability=probability,
                heat=found.heat,
            )
            provenance = dataclasses.replace(
                self.provenance,
                source=slide.source,
                source_version=slide.source_version,
                channels=slide.channels,
                channel_order=slide.channel_order,
                isa=ops.active_isa(),
            )
            result = decide(evidence, provenance)
        return dataclasses.replace(result, timings=watch.timings())


def versions() -> dict[str, str]:
    return {m.__name__: str(m.__version__) for m in (fastmargin, torch, timm, xgboost)}


def _weights(model: Model, name: str, sha256: str) -> Weights:
    carried = model.weights.get(sha256)
    weights = Weights.published(name) if carried is None else Weights.of_bytes(name, carried)
    if weights.sha256 != sha256:
        raise ModelError(
            f"the model was trained with other weights of {name} (SHA-256 {sha256[:12]}, not "
            f"{weights.sha256[:12]}); give the original file with --weights or Model.with_weights"
        )
    return weights
