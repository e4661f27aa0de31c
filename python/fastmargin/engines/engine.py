"""One network on one device, in one precision."""

import dataclasses
import functools
from collections.abc import Callable

import torch
from torch import Tensor, nn

from fastmargin.engines import onnx_graph
from fastmargin.engines.calibration import Calibration
from fastmargin.engines.compiled import Entry
from fastmargin.engines.kept import KeptNetwork
from fastmargin.engines.plan import Plan
from fastmargin.engines.reference import Reference, run
from fastmargin.engines.torch_state import default_modes
from fastmargin.errors import ComputeError

# Of the relative error. Each is several times what rounding gives, and far under what a fault does.
_TOLERANCES = {"fp32": 1e-4, "fp16": 1e-2, "bf16": 6e-2, "int8": 0.12, "fp8": 0.2}


class Engine:
    """Maps N × side × side × channels, of `dtype`, to the network's float32 output.

    `plan` says how it runs, and `channels` may be more than the network's: the others must be zero.
    Its first call finishes the set-up, and must not overlap another. On TensorRT no calls may
    overlap, N is at most `batch`, and a call overwrites the last output of its size.
    """

    @default_modes()
    def __init__(
        self,
        network: Reference | KeptNetwork,
        plan: Plan,
        calibration: Calibration | None = None,
        batch: int = 1,
    ) -> None:
        kept = network if isinstance(network, KeptNetwork) else KeptNetwork(None, lambda: network)
        form = kept.form(plan, calibration)
        self.plan = plan = dataclasses.replace(plan, engine=form.engine)
        self.name, self.mean, self.std = form.name, form.mean, form.std
        self.side, self.channels = form.probe.shape[1], form.channels
        self.output_shape = tuple(form.expected.shape[1:])
        self.dtype = dtype_of(plan)
        self.error = 0.0  # the largest relative error that `check` has seen
        self.capturable = plan.engine == "cudnn"  # in a CUDA graph
        self.bytes_outside_torch = 0
        self._probe, self._expected = form.probe, form.expected
        self._mean, self._std = (
            255 * torch.tensor(v, device=plan.device) for v in (self.mean, self.std)
        )

        self._run: Callable[..., Tensor]
        if plan.engine == "tensorrt":
            shape = self._probe.shape[1:]
            export = functools.partial(onnx_graph.export, self.name, form.module, shape, self.dtype)
            entry = Entry(kept.reference(), plan, batch, calibration)
            self._run = executor = entry.executor(export)
            self.capturable, self.bytes_outside_torch = executor.capturable, executor.weight_bytes
        else:
            self._run = functools.partial(run, self._placed(form.module))

    def __call__(self, images: Tensor, *arguments: object) -> Tensor:
        return self._run(images, *arguments)

    def normalize(self, pixels: Tensor) -> Tensor:
        """Pixels of 0 to 255, as its input."""
        return ((pixels - self._mean) / self._std).to(self.dtype)

    def new_input(self, count: int) -> Tensor:
        shape = (count, self.side, self.side, self.channels)
        return torch.empty(shape, dtype=self.dtype, device=self.plan.device)

    def input_of(self, images: Tensor) -> Tensor:
        """Normalised images with the network's own channels, as its input."""
        shape = (*images.shape[:3], self.channels)
        padded = torch.zeros(shape, dtype=self.dtype, device=self.plan.device)
        padded[..., : len(self.mean)] = images
        return padded

    def check(self, count: int, run: Callable[[Tensor], Tensor] | None = None) -> None:
        """Raise unless a batch of this size gives what plain torch does on the CPU."""
        rows = [i % len(self._probe) for i in range(count)]
        found = (run or self)(self.input_of(self._probe[rows])).cpu().flatten(1)
        expected = self._expected[rows].flatten(1)
        error, size = (found - expected).norm(dim=1), expected.norm(dim=1)
        worst = float(torch.where(error == 0, error, error / size).max())
        if not worst <= _TOLERANCES[self.plan.precision]:
            raise ComputeError(
                f"self-check failed: {self.name} on {self.plan.engine} in {self.plan.precision} "
                f"differs from plain torch by {worst:.2g} of its size; try precision fp32 or "
                "engine torch"
            )
        self.error = max(self.error, worst)

    def _placed(self, module: nn.Module) -> nn.Module:
        module.to(self.plan.device, self.dtype)
        for weight in module.parameters():
            if weight.ndim == 4:
                weight.data = weight.data.contiguous(memory_format=torch.channels_last)
        return module


def dtype_of(plan: Plan) -> torch.dtype:
    """Of an engine's input."""
    return {"fp16": torch.float16, "bf16": torch.bfloat16}.get(plan.precision, torch.float32)
