"""A model's network on an engine: what the sister pipelines' predictors have in common."""

import contextlib
import os
import threading
from abc import ABC, abstractmethod
from typing import Any, Generic, Self, TypeVar

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from fastmargin.engines.kept import KeptNetwork
from fastmargin.engines.plan import choose
from fastmargin.engines.reference import Reference
from fastmargin.engines.runner import Runner
from fastmargin.engines.torch_state import default_modes, exact_float32
from fastmargin.errors import ComputeError
from fastmargin.learning.network_model import NetworkModel
from fastmargin.networks.backbones import versions

M = TypeVar("M", bound=NetworkModel)

_UNMEASURED_SLACK = 0.5  # of log-odds, in 16 bits that training could not measure


class Warm(ABC, Generic[M]):
    """Warm and self-checked when made. Close it, or use it in a `with` block.

    Args:
        model: A `.fmm` file or a `Model`.
        device, precision, engine, threads: As for `fastmargin.Classifier`.
        cache: Keep the engine's form of the network in the user's cache, for a quicker next start.
    """

    MODEL: type[M]
    ANY_SIZE = False  # as for `Runner`

    def __init__(
        self,
        model: M | str | os.PathLike[str] | None,
        device: str = "auto",
        precision: str = "auto",
        engine: str = "auto",
        threads: int | None = None,
        *,
        cache: bool = True,
    ) -> None:
        self.model: M = self.MODEL.of(model)
        rounding, self._is_auto = self.model.rounding, precision == "auto"
        plan = choose(device, engine, precision, rounding.allowed_arithmetic)
        if self._is_auto and rounding.gains_nothing(plan.arithmetic):
            plan = plan.in_fp32()
        identity = (self.model.KIND, self.model.fingerprint) if cache else None
        self._kept, self._versions = KeptNetwork(identity, self.reference), versions()
        with contextlib.ExitStack() as self._held:
            how: dict[str, Any] = {"calibration": rounding.calibration, "or_fp32": self._is_auto}
            runner = Runner(self._kept, plan, threads, any_size=self.ANY_SIZE, **how)
            self._runner = self._held.enter_context(runner)
            self.plan, self.threads = self._runner.plan, self._runner.threads
            with default_modes():
                self._warm_up()
            self._held = self._held.pop_all()

    @abstractmethod
    def reference(self) -> Reference:
        """The part of the model's network that runs on the engine. A kept form spares this call."""

    def _warm_up(self) -> None:
        """Whatever else must be ready, or be refused, before the first call."""

    def _provenance(self, source: str | None) -> dict[str, Any]:
        """The fields of `NetworkProvenance`."""
        return {
            "source": source,
            "model": self.model.fingerprint,
            "device": str(self.plan.device),
            "engine": self.plan.engine,
            "precision": self.plan.precision,
            "threads": self.threads,
            "versions": dict(self._versions),
        }

    def close(self) -> None:
        self._held.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


class WarmClassifier(Warm[M]):
    """The engine gives features, and a head in fp32 makes logits of them.

    Under precision "auto", a call that rounding could have decided is made again in fp32, so that
    labels do not depend on the machine.
    """

    _exact: Runner | None = None
    _making = threading.Lock()

    @abstractmethod
    def network_input(self, inputs: Tensor) -> Tensor:
        """Normalised, and n × side × side × channels."""

    @abstractmethod
    def _head(self, features: Tensor) -> Tensor: ...

    @property
    def slack(self) -> float:
        """A call is close within these log-odds. With 0, none is."""
        if not self._is_auto or self.plan.precision == "fp32":
            return 0
        measured = self.model.rounding.agreement.get(self.plan.arithmetic)
        return measured.slack if measured else _UNMEASURED_SLACK

    def outputs(self, inputs: NDArray[Any], *, exact: bool = False) -> tuple[Tensor, Tensor]:
        """The features and the logits of each input, with no second look. `exact` is in fp32."""
        runner = self._in_fp32() if exact else self._runner
        features = torch.from_numpy(runner(inputs, self.network_input))

        def logits() -> Tensor:
            with torch.no_grad(), exact_float32["cpu"]():
                return finite(self._head(finite(features)))

        return features, runner.on_a_worker(logits)

    def _probabilities(
        self, inputs: NDArray[Any], *, exact: bool = False
    ) -> tuple[NDArray[np.float32], int]:
        """Of inputs that are judged one by one, and how many of them were run again in fp32."""
        logits = self.outputs(inputs, exact=exact)[1].numpy()
        close = np.zeros(len(logits), bool) if exact else margins(logits) < self.slack
        if close.any():
            logits[close] = self.outputs(inputs[close], exact=True)[1].numpy()
        odds = np.exp(logits - logits.max(1, keepdims=True))
        return odds / odds.sum(1, keepdims=True), len(inputs) if exact else int(close.sum())

    def _warm_up(self) -> None:
        # On a CPU it is quickly made, and so waits for a close call.
        if self.slack and self.plan.device.type != "cpu":
            self._in_fp32()

    def _in_fp32(self) -> Runner:
        with self._making:
            if self._exact is None:
                exact = Runner(self._kept, self.plan.in_fp32(), self.threads)
                self._exact = self._held.enter_context(exact)
            return self._exact


def margins(logits: NDArray[np.float32]) -> NDArray[np.float32]:
    """The log-odds of each row's likeliest class against its next."""
    return np.diff(np.sort(logits)[:, -2:])[:, 0]


def finite(output: Tensor) -> Tensor:
    if not output.sum().isfinite():
        raise ComputeError("the network's output is not finite; try precision fp32")
    return output
