"""NumPy, torch and CuPy arrays behind one set of calls, importing neither torch nor CuPy."""

import contextlib
import operator
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from fastmargin.errors import InputError

Array: TypeAlias = Any  # numpy.ndarray, torch.Tensor or cupy.ndarray


def library(array: object) -> Any:
    """The module whose array this is."""
    for name, kind in (("numpy", "ndarray"), ("torch", "Tensor"), ("cupy", "ndarray")):
        if isinstance(array, getattr(sys.modules.get(name), kind, ())):
            return sys.modules[name]
    raise InputError(f"expected a NumPy, torch or CuPy array, not {type(array).__name__}")


def dtype_name(array: Array) -> str:
    return str(array.dtype).removeprefix("torch.")


def gpu_index(array: Array) -> int | None:
    """The CUDA device that holds the array, or None for host memory."""
    name = library(array).__name__
    if name == "cupy":
        return int(array.device.id)
    if name == "numpy" or array.device.type == "cpu":
        return None
    if array.device.type != "cuda":
        raise InputError(f"the tensor is on {array.device}; move it to the CPU or a CUDA device")
    return int(array.device.index)


def to_numpy(array: Array) -> NDArray[Any]:
    """A view of host memory, or a copy of device memory."""
    name = library(array).__name__
    if name == "torch":
        return np.asarray(array.detach().cpu())
    return np.asarray(array.get() if name == "cupy" else array)


def whole_number(name: str, value: Any, least: int = 0) -> int:
    try:
        number = operator.index(value)
    except TypeError:
        raise InputError(f"{name} must be a whole number, not {value!r}") from None
    if not least <= number < 2**31:
        raise InputError(f"{name} must be from {least} to {2**31 - 1}, not {number}")
    return number


@dataclass(frozen=True)
class Site:
    """Where a kernel runs: one array's library and device, and that library's current stream."""

    library: Any
    gpu: int | None
    stream: int
    threads: int  # 0 is every usable core

    def empty(self, shape: tuple[int, ...], dtype: str) -> Array:
        return self.library.empty(shape, **self._placement(dtype))

    def zeros(self, shape: tuple[int, ...], dtype: str) -> Array:
        return self.library.zeros(shape, **self._placement(dtype))

    def asarray(self, values: NDArray[Any]) -> Array:
        return self.library.asarray(values, **self._placement(values.dtype.name))

    def export(self, array: Array) -> object:
        """A DLPack capsule. Its producer orders our stream after the work that it has queued."""
        if library(array).__name__ == "torch":
            array = array.detach()
        stream = None
        if gpu_index(array) is not None:
            # DLPack spells the default stream 1, and -1 says that we are on the producer's own.
            stream = -1 if library(array) is self.library else self.stream or 1
        try:
            return array.__dlpack__(stream=stream, max_version=(1, 0))
        except BufferError as error:
            raise InputError(f"the array cannot be read in place: {error}") from error

    def _placement(self, dtype: str) -> dict[str, Any]:
        if self.library.__name__ == "torch":
            device = "cpu" if self.gpu is None else f"cuda:{self.gpu}"
            return {"dtype": getattr(self.library, dtype), "device": device}
        if dtype == "bfloat16":
            raise InputError("bfloat16 output needs a torch tensor as input")
        return {"dtype": dtype}


@contextlib.contextmanager
def site_of(array: Array, threads: int | None) -> Iterator[Site]:
    module, gpu = library(array), gpu_index(array)
    count = 0 if threads is None else whole_number("threads", threads, least=1)
    if gpu is None:
        yield Site(module, None, 0, count)
    elif module.__name__ == "torch":
        with module.cuda.device(gpu):
            yield Site(module, gpu, module.cuda.current_stream().cuda_stream, count)
    else:
        with array.device:
            yield Site(module, gpu, module.cuda.get_current_stream().ptr, count)
