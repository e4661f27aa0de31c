"""A plain network, rewritten for an engine and a precision."""

import dataclasses
from dataclasses import dataclass
from typing import cast

from torch import Tensor, fx, nn

from fastmargin.engines import fusion
from fastmargin.engines.calibration import Calibration
from fastmargin.engines.layers import CudnnConv, FusedConv, OneDnnConv
from fastmargin.engines.plan import LOW_PRECISIONS, Plan
from fastmargin.engines.quantization import quantize
from fastmargin.engines.quantized_layers import FP8, INT8, UINT8, OneDnnInt8Conv, QuantizedConv
from fastmargin.engines.reference import Reference, run
from fastmargin.errors import DeviceError

_CONVS = {"onednn": OneDnnConv, "cudnn": CudnnConv, "tensorrt": FusedConv}
# Of the weights and of the activations.
_FORMATS = {"onednn-int8": (INT8, UINT8), "tensorrt-int8": (INT8, INT8), "tensorrt-fp8": (FP8, FP8)}


@dataclass(frozen=True, eq=False)
class Form:
    """All that an engine needs of a network. Its tensors are on the CPU, and it has not run."""

    name: str
    module: nn.Module
    engine: str  # the plan's, or "torch" for a network that cannot be fused
    channels: int  # that it takes: the network's, and perhaps more that must be zero
    mean: tuple[float, ...]
    std: tuple[float, ...]
    probe: Tensor
    expected: Tensor  # what plain torch gives for the probe


def rewrite(reference: Reference, plan: Plan, calibration: Calibration | None) -> Form:
    plain = Form(
        reference.name,
        reference.clone(),
        plan.engine,
        len(reference.mean),
        reference.mean,
        reference.std,
        reference.probe,
        reference.expected,
    )
    if plan.engine == "torch":
        return plain
    is_low = plan.precision in LOW_PRECISIONS
    try:
        fused = fusion.fuse(plain.module, FusedConv if is_low else _CONVS[plan.engine])
    except fusion.FusionError as error:
        if is_low or not (plan.engine_is_auto or plan.engine == "tensorrt"):
            raise DeviceError(
                f"{plain.name} cannot run on {plan.engine} in {plan.precision}: {error}; use "
                "engine auto and precision auto"
            ) from error
        # TensorRT does its own fusing.
        return plain if plan.engine == "tensorrt" else dataclasses.replace(plain, engine="torch")
    form = dataclasses.replace(plain, module=fused)
    if is_low:
        return _quantized(form, fused, plan, calibration)
    return _padded(form, fused) if plan.arithmetic == "cudnn-fp16" else form


def _quantized(
    form: Form, network: fx.GraphModule, plan: Plan, calibration: Calibration | None
) -> Form:
    if calibration is None:
        raise DeviceError(
            f"precision {plan.precision} needs a calibration of {form.name}, which this model "
            "lacks; use precision auto"
        )
    quantize(network, calibration, *_FORMATS[plan.arithmetic])
    # The probe lies outside the calibrated ranges, so fp32's answer to it is not the right one.
    expected = run(network, form.probe)
    if plan.engine == "onednn":
        for node, conv in fusion.convs(network).items():
            network.add_submodule(str(node.target), OneDnnInt8Conv(cast(QuantizedConv, conv)))
    return dataclasses.replace(form, expected=expected)


def _padded(form: Form, network: fx.GraphModule) -> Form:
    """cuDNN's tensor-core kernels want aligned pixels, and would pad them in another pass."""
    stem = fusion.first_conv(network)
    if stem is None or stem.groups > 1:
        return form
    extra = -form.channels % 4
    stem.weight = nn.Parameter(nn.functional.pad(stem.weight, (0, 0, 0, 0, 0, extra)))
    return dataclasses.replace(form, channels=form.channels + extra)
