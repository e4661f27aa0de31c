"""Where the pipeline's steps run, and how they overlap."""

import contextlib
from collections.abc import Iterator

import torch

from fastmargin.duv.backends.base import Backend
from fastmargin.duv.backends.cpu import CpuBackend
from fastmargin.duv.backends.cuda import CudaBackend
from fastmargin.engines.plan import Plan
from fastmargin.errors import DeviceError, InputError
from fastmargin.networks.weights import Weights
from fastmargin.ops.arrays import whole_number

MAX_THREADS = 1024


def open_backend(
    plan: Plan, threads: int | None, features: Weights, importance: Weights | None
) -> Backend:
    """Warm and checked when it returns. `threads` defaults to torch's own count."""
    count = (
        torch.get_num_threads() if threads is None else whole_number("threads", threads, least=1)
    )
    if count > MAX_THREADS:
        raise InputError(f"threads must be at most {MAX_THREADS}, not {count}")
    kind = CpuBackend if plan.device.type == "cpu" else CudaBackend
    with device_errors():
        return kind(plan, count, features, importance)


@contextlib.contextmanager
def device_errors() -> Iterator[None]:
    try:
        yield
    except (torch.OutOfMemoryError, torch.AcceleratorError) as error:
        raise DeviceError(f"the GPU failed: {str(error).splitlines()[0]}") from error
