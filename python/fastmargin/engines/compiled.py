"""The cache of TensorRT engines, and of the times that tell engine "auto" which is faster."""

import contextlib
import dataclasses
import importlib.metadata
import logging
import math
from collections.abc import Callable
from pathlib import Path

import filelock
import numpy as np
import torch

from fastmargin.engines import tensorrt
from fastmargin.engines.calibration import Calibration
from fastmargin.engines.plan import LOW_PRECISIONS, Plan, tensorrt_package
from fastmargin.engines.reference import Reference
from fastmargin.errors import DeviceError, OutputError
from fastmargin.io.atomic import make_folder
from fastmargin.io.cache import ArrayCache, cache_home, key_of

logger = logging.getLogger(__name__)


def folder() -> Path:
    return cache_home() / "engines"


class Entry:
    """Of one network, plan and largest batch, on this model of GPU with these libraries."""

    def __init__(
        self, reference: Reference, plan: Plan, batch: int, calibration: Calibration | None
    ) -> None:
        self._reference, self._plan, self._batch = reference, plan, batch
        self._trt = tensorrt.library(plan.device)
        self._cache = ArrayCache(folder())
        self.key = key_of(
            reference.digest,
            (batch, *reference.probe.shape[1:]),
            plan.arithmetic,
            calibration if plan.precision in LOW_PRECISIONS else None,
            (self._trt.__name__, self._trt.__version__),
            [importlib.metadata.version(name) for name in ("fastmargin", "torch", "timm")],
            torch.cuda.get_device_name(plan.device),
            torch.cuda.get_device_capability(plan.device),
        )

    def executor(self, export: Callable[[], bytes]) -> tensorrt.Executor:
        """Loaded, or else built from the ONNX graph and kept."""
        name, plan = self._reference.name, self._plan
        with contextlib.ExitStack() as held:
            held.enter_context(torch.cuda.device(plan.device))
            # The lock only spares other processes the same build, so a read-only cache needs none.
            with contextlib.suppress(OSError):
                make_folder(folder())
                held.enter_context(filelock.FileLock(folder() / f"{self.key}.lock"))
            if kept := self._cache.get(self.key):
                try:
                    return self._load(kept["engine"].tobytes())
                except DeviceError as error:
                    logger.info("the kept engine of %s is stale: %s", name, error)
            logger.warning(
                "building %s for TensorRT in %s; it can take minutes", name, plan.precision
            )
            exact = plan.precision not in LOW_PRECISIONS
            built = tensorrt.build(self._trt, name, export(), self._batch, exact=exact)
            self._cache.put(self.key, {"engine": np.frombuffer(built, np.uint8)})
            self._cache.trim()
            return self._load(built)

    def discard(self) -> None:
        self._cache.put(self.key, {})
        self.keep_seconds(math.inf)

    def seconds(self) -> float:
        """Infinite unless it has been timed."""
        kept = self._cache.get(f"{self.key}-time")
        return math.inf if kept is None else float(kept["seconds"])

    def keep_seconds(self, seconds: float) -> None:
        self._cache.put(f"{self.key}-time", {"seconds": seconds})
        if self.seconds() != seconds:
            raise OutputError(f"{folder()}: cannot write; set FASTMARGIN_CACHE to another folder")

    def _load(self, built: bytes) -> tensorrt.Executor:
        shape = self._reference.expected.shape[1:]
        return tensorrt.Executor(self._trt, built, self._plan.device, shape)


def candidates(plan: Plan) -> list[Plan]:
    """The plan, and then those that may take its place."""
    rivals = (dataclasses.replace(plan, engine="tensorrt", precision=p) for p in plan.rivals)
    return list(dict.fromkeys([plan, *rivals]))


def fastest(reference: Reference, plan: Plan, batch: int, calibration: Calibration | None) -> Plan:
    """The plan itself, unless compiling has timed it and found a rival faster."""
    plans = candidates(plan)
    if len(plans) == 1 or not folder().is_dir():
        return plan
    if tensorrt_package(torch.cuda.get_device_capability(plan.device)) is None:
        return plan
    seconds = {each: Entry(reference, each, batch, calibration).seconds() for each in plans}
    return min(plans, key=seconds.__getitem__) if seconds[plan] < math.inf else plan
