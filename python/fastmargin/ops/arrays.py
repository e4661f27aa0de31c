"""NumPy, torch and CuPy arrays behind one set of calls, importing neither torch nor CuPy."""

import functools
import numbers
import operator
import sys
from typing import Any, Self, TypeAlias

import numpy as np
from numpy.typing import NDArray

from fastmargin.errors import InputError

Array: TypeAlias = Any  # numpy.ndarray, torch.Tensor or cupy.ndarray


def library(array: object) -> Any:
    """The module whose array this is."""
    if isinstance(array, np.ndarray):
        return np
    for name, kind in (("torch", "Tensor"), ("cupy", "ndarray")):
        if isinstance(array, getattr(sys.modules.get(name), kind, ())):
            return sys.modules[name]
    raise InputError(f"expected a NumPy, torch or CuPy array, not {type(array).__name__}")


def dtype_name(array: Array) -> str:
    return _name_of(array.dtype)


@functools.lru_cache(64, typed=True)  # NumPy takes longer to name a type than a small kernel runs
def _name_of(dtype: object) -> str:
    return str(dtype).removeprefix("torch.")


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


def real_number(name: str, value: Any) -> float:
    if not isinstance(value, float | numbers.Real):
        raise InputError(f"{name} must be a number, not {value!r}")
    return float(value)


class Site:
    """Where a kernel runs: one array's library and device, and that library's current stream.

    Entering it makes that device current.
    """

    __slots__ = ("_device", "gpu", "library", "stream", "threads")

    def __init__(self, array: Array, threads: int | None = None) -> None:
        self.library = library(array)
        self.gpu = None if self.library is np else gpu_index(array)
        self.threads = 0 if threads is None else whole_number("threads", threads, least=1)  # 0: all
        self.stream = 0

    def __enter__(self) -> Self:
        if self.gpu is not None:
            cuda, is_torch = self.library.cuda, self.library.__name__ == "torch"
            self._device = (cuda.device if is_torch else cuda.Device)(self.gpu)
            self._device.__enter__()
            current = cuda.current_stream() if is_torch else cuda.get_current_stream()
            self.stream = current.cuda_stream if is_torch else current.ptr
        return self

    def __exit__(self, *failure: object) -> None:
        if self.gpu is not None:
            self._device.__exit__(*failure)

    def empty(self, shape: tuple[int, ...], dtype: str) -> Array:
        return self._make(self.library.empty, shape, dtype)

    def zeros(self, shape: tuple[int, ...], dtype: str) -> Array:
        return self._make(self.library.zeros, shape, dtype)

    def asarray(self, values: NDArray[Any]) -> Array:
        """On a GPU, this waits for the stream."""
        return self._make(self.library.asarray, values, dtype_name(values))

    def export(self, array: Array) -> object:
        """A DLPack capsule, or None for None. Its producer orders our stream after its own work."""
        if array is None:
            return None
        stream = None
        if type(array) is not np.ndarray:
            module = library(array)
            # DLPack carries neither a mask nor torch's pending negation.
            if isinstance(array, np.ma.MaskedArray):
                raise InputError("the array is masked; say what its gaps hold with array.filled()")
            if module.__name__ == "torch" and (array.requires_grad or array.is_neg()):
                array = array.detach().resolve_neg()
            if gpu_index(array) is not None:
                # DLPack spells the default stream 1, and -1 says that we are on the producer's own.
                stream = -1 if module is self.library else self.stream or 1
        try:
            return array.__dlpack__(stream=stream, max_version=(1, 0))
        except BufferError as error:
            raise InputError(f"the array cannot be read in place: {error}") from error

    def _make(self, function: Any, first: object, dtype: str) -> Array:
        if self.library.__name__ == "torch":
            device = "cpu" if self.gpu is None else f"cuda:{self.gpu}"
            return function(first, dtype=getattr(self.library, dtype), device=device)
        if dtype == "bfloat16":
            raise InputError("bfloat16 output needs a torch tensor as input")
        return function(first, dtype)
