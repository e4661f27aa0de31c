import importlib.util

import pytest
import torch

from fastmargin import ComputeError, DeviceError, ops
from fastmargin.engines import kernel_check
from fastmargin.engines.plan import Plan, choose

CPU = torch.device("cpu")


@pytest.fixture
def gpus(monkeypatch):
    def pretend(count, capability=(9, 0), built_with_cuda=True):
        monkeypatch.setattr(torch.version, "cuda", "13.0")
        monkeypatch.setattr(torch.cuda, "is_available", lambda: count > 0)
        monkeypatch.setattr(torch.cuda, "device_count", lambda: count)
        monkeypatch.setattr(torch.cuda, "current_device", lambda: 0)
        monkeypatch.setattr(torch.cuda, "get_device_capability", lambda _: capability)
        monkeypatch.setattr(torch.backends.cudnn, "is_available", lambda: True)
        monkeypatch.setattr(ops, "WITH_CUDA", built_with_cuda)

    return pretend


def test_auto_takes_a_gpu_in_fp16(gpus):
    gpus(2)
    assert choose("auto", "auto", "auto") == Plan(
        torch.device("cuda:0"), "cudnn", "fp16", True, ("fp16",)
    )
    assert choose("cuda:1", "torch", "auto") == Plan(torch.device("cuda:1"), "torch", "fp32")
    assert choose("auto", "onednn", "fp32") == Plan(CPU, "onednn", "fp32")


def test_tensorrt_needs_its_library_and_fp8_a_recent_gpu(gpus, monkeypatch):
    gpus(1, (8, 6))
    monkeypatch.setattr(importlib.util, "find_spec", lambda name: name == "tensorrt_rtx")
    assert choose("auto", "auto", "auto", ["tensorrt-int8"]).rivals == ("fp16", "int8")
    assert choose("auto", "cudnn", "auto", ["tensorrt-int8"]).rivals == ()
    low = choose("auto", "auto", "int8")
    assert (low.arithmetic, low.in_fp32().arithmetic) == ("tensorrt-int8", "cudnn-fp32")
    with pytest.raises(DeviceError, match="no fp8"):
        choose("auto", "auto", "fp8")
    gpus(1, (9, 0))  # TensorRT-RTX does not run on an H100
    with pytest.raises(DeviceError, match=r"pip install 'fastmargin\[tensorrt\]'"):
        choose("auto", "tensorrt", "auto")


def test_auto_takes_bf16_only_where_the_hardware_has_it(gpus, monkeypatch):
    gpus(0)
    monkeypatch.setattr(torch.cpu, "_is_avx512_bf16_supported", lambda: False)
    assert choose("auto", "auto", "auto") == Plan(CPU, "onednn", "fp32", True)


@pytest.mark.parametrize(
    ("machine", "cause"),
    [
        ({"count": 0}, "no CUDA device"),
        ({"count": 1, "built_with_cuda": False}, "built without CUDA"),
        ({"count": 1, "capability": (6, 1)}, "compute capability"),
    ],
)
def test_a_gpu_that_cannot_be_had_is_an_error_only_when_asked_for(gpus, machine, cause):
    gpus(**machine)
    assert choose("auto", "auto", "auto").device == CPU
    for asked in (("cuda", "auto", "auto"), ("auto", "cudnn", "auto"), ("auto", "auto", "fp16")):
        with pytest.raises(DeviceError, match=cause):
            choose(*asked)


@pytest.mark.parametrize(
    ("asked", "cause"),
    [
        (("gpu", "auto", "auto"), "device must be"),
        (("cuda:3", "auto", "auto"), "no cuda:3"),
        (("cpu", "tensorflow", "auto"), "engine must be"),
        (("cpu", "torch", "int8"), "has no int8"),
        (("cpu", "auto", "fp8"), "do not go together"),
        (("cpu", "auto", "fp64"), "precision must be"),
        (("cpu", "auto", "fp16"), "do not go together"),
        (("cuda", "onednn", "auto"), "do not go together"),
    ],
)
def test_nothing_is_quietly_substituted(gpus, asked, cause):
    gpus(1)
    with pytest.raises(DeviceError, match=cause):
        choose(*asked)


def test_a_kernel_that_differs_fails_the_self_check(monkeypatch):
    kernel_check.check_kernels(CPU)
    right, errors = ops.important_regions, iter([1e-6, 0])
    monkeypatch.setattr(
        ops, "important_regions", lambda heat, size: right(heat + next(errors), size)
    )
    with pytest.raises(ComputeError, match="region means kernel"):
        kernel_check.check_kernels(CPU)
