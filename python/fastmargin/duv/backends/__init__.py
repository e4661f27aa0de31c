"""Where the pipeline's steps run, and how they overlap."""

import contextlib
import re
from collections.abc import Iterator

import numpy as np
import torch
from numpy.typing import NDArray

from fastmargin.duv.backends.base import Backend, reference_of
from fastmargin.duv.backends.cpu import CpuBackend
from fastmargin.duv.backends.cuda import CudaBackend
from fastmargin.engines import calibrating
from fastmargin.engines.calibration import Calibration
from fastmargin.engines.plan import Plan
from fastmargin.engines.torch_state import thread_count
from fastmargin.errors import DeviceError
from fastmargin.networks.backbones import feature_network
from fastmargin.networks.weights import Weights
from fastmargin.ops.arrays import whole_number

_NO_HOST_MEMORY = re.compile(
    "can't allocate memory|bad_alloc|could not (create|execute) a primitive"
)


def open_backend(
    plan: Plan,
    threads: int | None,
    features: Weights,
    importance: Weights | None,
    gpu_memory_mb: int | None = None,
    *,
    exact: bool = False,
    calibration: Calibration | None = None,
    keep: bool = False,
) -> Backend:
    """Warm and checked when it returns. `threads` defaults to torch's own count.

    With `exact` it can also start runs in fp32. Its own `plan` says how the features are made.
    With `keep`, the CPU's networks go through the cache.
    """
    count = thread_count(threads)
    memory_bytes = None
    if gpu_memory_mb is not None:
        memory_bytes = whole_number("gpu_memory_mb", gpu_memory_mb, least=1) << 20
    with device_errors():
        if plan.device.type == "cpu":
            return CpuBackend(
                plan, count, features, importance, exact=exact, calibration=calibration, keep=keep
            )
        return CudaBackend(
            plan, count, features, importance, memory_bytes, exact=exact, calibration=calibration
        )


def calibrate(
    features: Weights, patches: NDArray[np.float32], threads: int | None = None
) -> Calibration | None:
    """From a few dozen gathered patches. None for a network that 8 bits would not speed up."""
    with device_errors():
        reference = reference_of(feature_network(features))
        return calibrating.calibrate(reference, torch.from_numpy(patches), thread_count(threads))


@contextlib.contextmanager
def device_errors() -> Iterator[None]:
    try:
        yield
    except (torch.OutOfMemoryError, torch.AcceleratorError) as error:
        raise DeviceError(f"the GPU failed: {str(error).splitlines()[0]}") from error
    except (MemoryError, RuntimeError) as error:
        # torch has no type for a failed allocation on the host, and oneDNN blames its primitive.
        if isinstance(error, MemoryError) or _NO_HOST_MEMORY.search(str(error)):
            raise DeviceError("out of memory, so there is no verdict") from error
        raise
