"""Which device, engine and precision to use. What is asked for by name is had, or is an error."""

import logging
import re
from dataclasses import dataclass

import torch

from fastmargin import ops
from fastmargin.errors import DeviceError

logger = logging.getLogger(__name__)

# The kind of device that each needs, or None for either.
_ENGINES = {"auto": None, "torch": None, "onednn": "cpu", "cudnn": "cuda"}
_PRECISIONS = {"auto": None, "fp32": None, "bf16": "cpu", "fp16": "cuda"}
_OLDEST_GPU = (7, 5)


@dataclass(frozen=True)
class Plan:
    device: torch.device
    engine: str
    precision: str
    engine_is_auto: bool = False  # another may then be used, where this one cannot or is slower


def choose(device: str | torch.device, engine: str, precision: str) -> Plan:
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
            "onednn and bf16 run on the CPU, cudnn and fp16 on a GPU"
        )

    if kinds != {"cpu"}:
        index = None if asked[3] is None else int(asked[3])
        obstacle = _gpu_obstacle(index)
        if obstacle is None:
            return _gpu_plan(
                torch.cuda.current_device() if index is None else index, engine, precision
            )
        if kinds:
            raise DeviceError(f"cannot run on a GPU: {obstacle}")
        if torch.cuda.is_available():
            logger.warning("running on the CPU although there is a GPU: %s", obstacle)
    return _cpu_plan(engine, precision)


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


def _gpu_plan(index: int, engine: str, precision: str) -> Plan:
    has_cudnn = torch.backends.cudnn.is_available()
    if engine == "cudnn" and not has_cudnn:
        raise DeviceError("this torch was built without cuDNN")
    if is_auto := engine == "auto":
        engine = "cudnn" if has_cudnn else "torch"
    if precision == "auto":
        precision = "fp16" if engine == "cudnn" else "fp32"
    return Plan(torch.device("cuda", index), engine, precision, is_auto)


def _cpu_plan(engine: str, precision: str) -> Plan:
    has_onednn = torch.backends.mkldnn.is_available()
    if engine == "onednn" and not has_onednn:
        raise DeviceError("this torch was built without oneDNN")
    if is_auto := engine == "auto":
        engine = "onednn" if has_onednn else "torch"
    runs_bf16 = has_onednn and torch.ops.mkldnn._is_mkldnn_bf16_supported()
    if precision == "bf16" and not runs_bf16:
        raise DeviceError("this processor has no bf16; use precision auto or fp32")
    if precision == "auto":
        # oneDNN also emulates bf16 on older AVX-512 processors, more slowly than it runs fp32.
        native = runs_bf16 and torch.cpu._is_avx512_bf16_supported()
        precision = "bf16" if engine == "onednn" and native else "fp32"
    return Plan(torch.device("cpu"), engine, precision, is_auto)
