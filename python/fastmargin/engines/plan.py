"""Which device, engine and precision to use. What is asked for by name is had, or is an error."""

import dataclasses
import importlib.util
import logging
import re
from collections.abc import Collection
from dataclasses import dataclass

import torch

from fastmargin import ops
from fastmargin.engines.quantized_layers import cpu_has_int8
from fastmargin.errors import DeviceError

logger = logging.getLogger(__name__)

# The kind of device that each needs, or None for either.
_ENGINES = {"auto": None, "torch": None, "onednn": "cpu", "cudnn": "cuda", "tensorrt": "cuda"}
_PRECISIONS = {
    "auto": None,
    "fp32": None,
    "bf16": "cpu",
    "fp16": "cuda",
    "int8": None,
    "fp8": "cuda",
}
LOW_PRECISIONS = ("int8", "fp8")  # they need a calibration
_OLDEST_GPU, _OLDEST_FP8_GPU = (7, 5), (8, 9)


@dataclass(frozen=True)
class Plan:
    device: torch.device
    engine: str
    precision: str
    engine_is_auto: bool = False  # so a network that cannot be fused may run on torch
    # The precisions in which TensorRT may take its place, where compiling has shown it faster.
    rivals: tuple[str, ...] = ()

    @property
    def arithmetic(self) -> str:
        """Names how it rounds. Agreement with fp32 that was measured for one holds for no other."""
        return f"{self.engine}-{self.precision}"

    def in_fp32(self) -> "Plan":
        if self.engine_is_auto and self.device.type == "cuda":
            return _gpu_plan(self.device, "auto", "fp32", ())
        return dataclasses.replace(self, precision="fp32", rivals=())


def choose(
    device: str | torch.device, engine: str, precision: str, allowed: Collection[str] = ()
) -> Plan:
    """`allowed` has the `arithmetic` of each 8-bit plan that precision "auto" may take."""
    asked = re.fullmatch(r"auto|(cpu)|(cuda)(?::(\d{1,2}))?", str(device))
    if not asked:
        raise DeviceError(f"device must be auto, cpu, cuda or cuda:N, not {device!r}")
    for name, value, known in (("engine", engine, _ENGINES), ("precision", precision, _PRECISIONS)):
        if value not in known:
            raise DeviceError(f"{name} must be one of {', '.join(known)}, not {value!r}")
    kinds = {asked[1] or asked[2], _ENGINES[engine], _PRECISIONS[precision]} - {None}
    if len(kinds) > 1:
        raise DeviceError(
            f"device {device}, engine {engine} and precision {precision} do not go together: "
            "onednn and bf16 run on the CPU; cudnn, tensorrt, fp16 and fp8 on a GPU"
        )
    if precision in LOW_PRECISIONS and engine in ("torch", "cudnn"):
        raise DeviceError(f"engine {engine} has no {precision}; use engine auto")

    if kinds != {"cpu"}:
        index = None if asked[3] is None else int(asked[3])
        obstacle = _gpu_obstacle(index)
        if obstacle is None:
            gpu = torch.device("cuda", torch.cuda.current_device() if index is None else index)
            return _gpu_plan(gpu, engine, precision, allowed)
        if kinds:
            raise DeviceError(f"cannot run on a GPU: {obstacle}")
        if torch.cuda.is_available():
            logger.warning("running on the CPU although there is a GPU: %s", obstacle)
    return _cpu_plan(engine, precision, allowed)


def low_precision_plans(device: torch.device) -> list[Plan]:
    """The 8-bit plans that this machine can run: on its CPU, and on `device` if that is a GPU."""
    plans = [Plan(torch.device("cpu"), "onednn", "int8")] if cpu_has_int8() else []
    if device.type == "cuda":
        usable = (each for each in LOW_PRECISIONS if _tensorrt_obstacle(device, each) is None)
        plans += [Plan(device, "tensorrt", precision) for precision in usable]
    return plans


def tensorrt_package(capability: tuple[int, int]) -> str | None:
    """The installed TensorRT that runs on such a GPU."""
    is_rtx = capability in ((7, 5), (8, 0), (8, 6), (8, 9)) or capability[0] == 12
    names = ("tensorrt", "tensorrt_rtx") if is_rtx else ("tensorrt",)
    return next((name for name in names if importlib.util.find_spec(name)), None)


def _gpu_obstacle(index: int | None) -> str | None:
    if torch.version.cuda is None:
        return "this torch was built without CUDA"
    if not torch.cuda.is_available():
        return "torch finds no CUDA device or driver"
    if not ops.WITH_CUDA:
        return "fastmargin was built without CUDA; reinstall it with nvcc on the PATH"
    if index is not None and index >= torch.cuda.device_count():
        return f"there is no cuda:{index} among {torch.cuda.device_count()} devices"
    if torch.cuda.get_device_capability(index) < _OLDEST_GPU:
        return "its compute capability is under 7.5"
    return None


def _tensorrt_obstacle(gpu: torch.device, precision: str) -> str | None:
    capability = torch.cuda.get_device_capability(gpu)
    if precision == "fp8" and capability < _OLDEST_FP8_GPU:
        return "this GPU has no fp8, which needs compute capability 8.9"
    if tensorrt_package(capability) is None or importlib.util.find_spec("onnxscript") is None:
        return "no TensorRT for this GPU is installed: pip install 'fastmargin[tensorrt]'"
    return None


def _gpu_plan(gpu: torch.device, engine: str, precision: str, allowed: Collection[str]) -> Plan:
    has_cudnn, is_auto = torch.backends.cudnn.is_available(), engine == "auto"
    if engine == "cudnn" and not has_cudnn:
        raise DeviceError("this torch was built without cuDNN")
    if is_auto:
        engine = "tensorrt" if precision in LOW_PRECISIONS else "cudnn" if has_cudnn else "torch"
    if engine == "tensorrt" and (obstacle := _tensorrt_obstacle(gpu, precision)):
        raise DeviceError(f"cannot run TensorRT in precision {precision} on {gpu}: {obstacle}")

    rivals: tuple[str, ...] = (precision,)
    if precision == "auto":
        precision = "fp32" if engine == "torch" else "fp16"
        rivals = ("fp16", *(low for low in LOW_PRECISIONS if f"tensorrt-{low}" in allowed))
    return Plan(gpu, engine, precision, is_auto, rivals if is_auto or engine == "tensorrt" else ())


def _cpu_plan(engine: str, precision: str, allowed: Collection[str]) -> Plan:
    has_onednn = torch.backends.mkldnn.is_available()
    if engine == "onednn" and not has_onednn:
        raise DeviceError("this torch was built without oneDNN")
    if is_auto := engine == "auto":
        engine = "onednn" if has_onednn else "torch"
    runs_bf16 = has_onednn and torch.ops.mkldnn._is_mkldnn_bf16_supported()
    if precision == "bf16" and not runs_bf16:
        raise DeviceError("this processor has no bf16; use precision auto or fp32")
    if precision == "int8" and not cpu_has_int8():
        raise DeviceError("int8 needs VNNI, which this processor lacks; use precision auto or fp32")
    if precision == "auto":
        # oneDNN also emulates bf16 on older AVX-512 processors, more slowly than it runs fp32.
        native = runs_bf16 and torch.cpu._is_avx512_bf16_supported()
        precision = "bf16" if engine == "onednn" and native else "fp32"
        if f"{engine}-int8" in allowed and cpu_has_int8():
            precision = "int8"
    return Plan(torch.device("cpu"), engine, precision, is_auto)
