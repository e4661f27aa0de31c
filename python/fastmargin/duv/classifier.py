"""A model on warm engines."""

import contextlib
import functools
import logging
import os
from collections.abc import Callable, Generator, Iterable
from typing import Any, Literal, Self, TypeAlias, overload

import numpy as np
import torch
import xgboost

from fastmargin.duv import many, pipeline
from fastmargin.duv.assessment import Assessment
from fastmargin.duv.backends import open_backend
from fastmargin.duv.backends.base import Backend
from fastmargin.duv.backends.lender import Lender
from fastmargin.duv.canvas import Canvas
from fastmargin.duv.doubt import Predictor
from fastmargin.duv.live import LiveScan
from fastmargin.duv.model import Model
from fastmargin.duv.result import Provenance, Result, Snapshot
from fastmargin.duv.timing import Stopwatch
from fastmargin.engines.plan import choose
from fastmargin.errors import InputError
from fastmargin.io.slides import Slide, open_slide
from fastmargin.io.slides.channels import ChannelChoice
from fastmargin.learning.trees import Trees
from fastmargin.networks import backbones
from fastmargin.ops.arrays import Array
from fastmargin.ops.images import ChannelOrder

logger = logging.getLogger(__name__)

Image: TypeAlias = str | os.PathLike[str] | Slide | Array
ModelSource: TypeAlias = str | os.PathLike[str] | Model | None


class Classifier:
    """Warm, and checked against fp32 on the CPU, when the constructor returns.

    Calls and scans from several threads share its engines.

    Args:
        model: A `.fmm` file or a `Model`.
        device: "auto", "cpu", "cuda" or "cuda:N".
        precision: "fp32", "int8", "bf16" (CPU), or "fp16" or "fp8" (GPU). "auto" is the fastest
            that the model allows, with close calls checked again in fp32.
        engine: "auto", "onednn" (CPU), "cudnn" or "tensorrt" (GPU), or "torch", which is plain.
        threads: CPU threads; by default `torch.get_num_threads()`.
        gpu_memory_mb: The most that its engines and buffers may take of a GPU, in MiB.
        cache: Keep the CPU's form of the networks in the user's cache, for a quicker next start.
    """

    def __init__(
        self,
        model: ModelSource = None,
        device: str | torch.device = "auto",
        precision: str = "auto",
        engine: str = "auto",
        *,
        threads: int | None = None,
        gpu_memory_mb: int | None = None,
        cache: bool = True,
    ) -> None:
        self.model = Model.of(model)
        plan = choose(device, engine, precision, self.model.allowed_arithmetic)
        trees = Trees(self.model.trees, plan.device)
        backend = open_backend(
            plan,
            threads,
            *self.model.networks(),
            gpu_memory_mb,
            exact=precision == "auto",
            calibration=self.model.calibration,
            keep=cache,
        )
        self._lender = Lender(backend)
        error = _feature_error(self.model, backend) if precision == "auto" else 0
        self._predictor = Predictor(trees, self.model.trees, error)
        self.provenance = Provenance(
            model=self.model.fingerprint,
            synthetic=self.model.training.synthetic,
            settings=self.model.settings,
            feature_sha256=self.model.feature_sha256,
            importance_sha256=self.model.importance_sha256,
            device=str(backend.plan.device),
            engine=backend.plan.engine,
            precision=backend.plan.precision,
            trees_device=trees.device,
            threads=backend.threads,
            versions=versions(),
        )
        try:  # one real pass, which also shows that the trees fit the network
            self.classify(np.full((256, 256, 3), 255, np.uint8))
        except BaseException:
            self.close()
            raise
        logger.info(
            "ready on %s with %s in %s", plan.device, backend.plan.engine, backend.plan.precision
        )

    def classify(
        self,
        image: Image,
        *,
        channel_order: ChannelOrder = "rgb",
        pixel_size_um: float | None = None,
        channels: ChannelChoice | None = None,
    ) -> Result:
        """Classify a file, an open slide, or a height × width × 3 array of uint8 or uint16."""
        watch = Stopwatch()
        with contextlib.ExitStack() as held:
            if not isinstance(image, Slide):
                with watch.stage("read"):
                    slide = open_slide(
                        image,
                        channels=channels,
                        channel_order=channel_order,
                        pixel_size_um=pixel_size_um,
                    )
                image = held.enter_context(slide)
            elif (channel_order, pixel_size_um, channels) != ("rgb", None, None):
                raise InputError("an open slide takes its options from open_slide")
            assessment = self._assessment(image, watch)
            backend = held.enter_context(self._lender.lend(assessment.job.cancelled.set))
            return assessment.result(pipeline.survey(image, backend, assessment.job), backend)

    @overload
    def classify_many(
        self, images: Iterable[Image], *, return_exceptions: Literal[False] = False, **options: Any
    ) -> Generator[Result, None, None]: ...

    @overload
    def classify_many(
        self, images: Iterable[Image], *, return_exceptions: bool, **options: Any
    ) -> Generator[Result | Exception, None, None]: ...

    def classify_many(
        self,
        images: Iterable[Image],
        *,
        return_exceptions: bool = False,
        in_flight: int | None = None,
        **options: Any,
    ) -> Generator[Result | Exception, None, None]:
        """Each image's result, in order. One is read while another is in the network.

        Args:
            return_exceptions: Give a failed slide's exception in its place, and go on. By default
                it is raised, after the results before it.
            in_flight: How many slides are worked on at once; by default 2 to 8, by the threads.
            options: As for `classify`.
        """
        if in_flight is None:
            in_flight = many.default_in_flight(self.provenance.threads)
        classify = functools.partial(self.classify, **options)
        return many.classify_many(classify, images, in_flight, return_exceptions)

    def start_scan(
        self,
        height: int,
        width: int,
        *,
        channel_order: ChannelOrder = "rgb",
        pixel_size_um: float | None = None,
        on_update: Callable[[Snapshot], object] | None = None,
        max_backlog: int = 512,
    ) -> LiveScan:
        """Begin a slide that will arrive as tiles, and classify it as it does.

        Args:
            on_update: Gets a snapshot as patches are classified. It runs on the scan's own thread,
                which waits for it.
            max_backlog: How many finished cells may wait before `add_tile` blocks.
        """
        canvas = Canvas(height, width, channel_order, pixel_size_um)
        assessment = self._assessment(canvas, Stopwatch())
        return LiveScan(canvas, assessment, self._lender, on_update, max_backlog)

    def close(self) -> None:
        """Cancel the calls and scans in progress, wait for them to stop, and free the engines."""
        self._lender.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _assessment(self, slide: Slide, watch: Stopwatch) -> Assessment:
        return Assessment(slide, self._predictor, self.model.appearance, self.provenance, watch)


def _feature_error(model: Model, backend: Backend) -> float:
    """As measured on tissue in training, or else twice the error of the self-check's noise."""
    if measured := model.training.agreement.get(backend.plan.arithmetic):
        return measured.feature_error
    return 0 if backend.plan.precision == "fp32" else 2 * backend.features.error


def versions() -> dict[str, str]:
    return backbones.versions() | {"xgboost": xgboost.__version__}
