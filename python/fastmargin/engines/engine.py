"""One network on one device, in one precision."""

import dataclasses
import functools
from collections.abc import Callable
from typing import cast

import torch
from torch import Tensor, fx, nn

from fastmargin.engines import fusion, onnx_graph
from fastmargin.engines.calibration import Calibration
from fastmargin.engines.compiled import Entry
from fastmargin.engines.layers import CudnnConv, FusedConv, OneDnnConv
from fastmargin.engines.plan import LOW_PRECISIONS, Plan
from fastmargin.engines.quantization import quantize
from fastmargin.engines.quantized_layers import FP8, INT8, UINT8, OneDnnInt8Conv, QuantizedConv
from fastmargin.engines.reference import Reference, run
from fastmargin.engines.torch_state import default_modes
from fastmargin.errors import ComputeError, DeviceError

_CONVS = {"onednn": OneDnnConv, "cudnn": CudnnConv, "tensorrt": FusedConv}
# Of the weights and of the activations.
_FORMATS = {"onednn-int8": (INT8, UINT8), "tensorrt-int8": (INT8, INT8), "tensorrt-fp8": (FP8, FP8)}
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
        reference: Reference,
        plan: Plan,
        calibration: Calibration | None = None,
        batch: int = 1,
    ) -> None:
        self.name, self.plan, self.side = reference.name, plan, reference.side
        self.mean, self.std = reference.mean, reference.std
        self.dtype = dtype_of(plan)
        self.channels = len(self.mean)
        self.error = 0.0  # the largest relative error that `check` has seen
        self.capturable = plan.engine == "cudnn"  # in a CUDA graph
        self.bytes_outside_torch = 0
        self._probe, self._expected = reference.probe, reference.expected
        self._mean, self._std = (
            255 * torch.tensor(v, device=plan.device) for v in (self.mean, self.std)
        )

        module = self._rewritten(reference.clone(), calibration)
        self._run: Callable[..., Tensor]
        if plan.engine == "tensorrt":
            shape = self._probe.shape[1:]
            export = functools.partial(onnx_graph.export, self.name, module, shape, self.dtype)
            self._run = executor = Entry(reference, plan, batch, calibration).executor(export)
            self.capturable, self.bytes_outside_torch = executor.capturable, executor.weight_bytes
        else:
            self._run = functools.partial(run, self._placed(module))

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

    def _rewritten(self, module: nn.Module, calibration: Calibration | None) -> nn.Module:
        plan, is_low = self.plan, self.plan.precision in LOW_PRECISIONS
        if plan.engine == "torch":
            return module
        try:
            fused = fusion.fuse(module, FusedConv if is_low else _CONVS[plan.engine])
        except fusion.FusionError as error:
            if is_low or not (plan.engine_is_auto or plan.engine == "tensorrt"):
                raise DeviceError(
                    f"{self.name} cannot run on {plan.engine} in {plan.precision}: {error}; use "
                    "engine auto and precision auto"
                ) from error
            if plan.engine != "tensorrt":  # which does its own fusing
                self.plan, self.capturable = dataclasses.replace(plan, engine="torch"), False
            return module
        if is_low:
            self._quantize(fused, calibration)
        elif plan.arithmetic == "cudnn-fp16":
            self._pad_input(fused)
        return fused

    def _quantize(self, network: fx.GraphModule, calibration: Calibration | None) -> None:
        if calibration is None:
            raise DeviceError(
                f"precision {self.plan.precision} needs a calibration of {self.name}, which this "
                "model lacks; use precision auto"
            )
        quantize(network, calibration, *_FORMATS[self.plan.arithmetic])
        # The probe lies outside the calibrated ranges, so fp32's answer to it is not the right one.
        self._expected = run(network, self._probe)
        if self.plan.engine == "onednn":
            for node, conv in fusion.convs(network).items():
                network.add_submodule(str(node.target), OneDnnInt8Conv(cast(QuantizedConv, conv)))

    def _pad_input(self, network: fx.GraphModule) -> None:
        """cuDNN's tensor-core kernels want aligned pixels, and would pad them in another pass."""
        stem = fusion.first_conv(network)
        if stem is not None and stem.groups == 1:
            extra = -self.channels % 4
            stem.weight = nn.Parameter(nn.functional.pad(stem.weight, (0, 0, 0, 0, 0, extra)))
            self.channels += extra

    def _placed(self, module: nn.Module) -> nn.Module:
        module.to(self.plan.device, self.dtype)
        for weight in module.parameters():
            if weight.ndim == 4:
                weight.data = weight.data.contiguous(memory_format=torch.channels_last)
        return module


def dtype_of(plan: Plan) -> torch.dtype:
    """Of an engine's input."""
    return {"fp16": torch.float16, "bf16": torch.bfloat16}.get(plan.precision, torch.float32)
