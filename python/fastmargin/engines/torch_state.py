"""The global torch settings that we change. Each is given back."""

import contextlib
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeAlias

import torch

from fastmargin.errors import InputError
from fastmargin.ops.arrays import whole_number

MAX_THREADS = 1024

Change: TypeAlias = tuple[Any, str, object]  # an owner, an attribute and its value


class _Override:
    """Holds settings while any thread is inside, and restores them when the last one leaves."""

    def __init__(self, changes: Callable[[], Iterable[Change]]) -> None:
        self._changes = changes
        self._lock = threading.Lock()
        self._inside = 0
        self._saved: list[Change] = []

    @contextlib.contextmanager
    def __call__(self) -> Iterator[None]:
        with self._lock:
            for owner, name, value in () if self._inside else self._changes():
                self._saved.append((owner, name, getattr(owner, name)))
                setattr(owner, name, value)
            self._inside += 1
        try:
            yield
        finally:
            with self._lock:
                self._inside -= 1
                while self._saved and not self._inside:
                    setattr(*self._saved.pop())


def _full_precision(parent: Any, *operators: Any) -> Iterator[Change]:
    # The parent first: an operator that only inherits its value would keep whatever we restored.
    for owner in (parent, *operators):
        watched = operators if owner is parent else (owner,)
        if any(each.fp32_precision in ("tf32", "bf16") for each in watched):
            yield owner, "fp32_precision", "ieee"


_cpu: Any = torch.backends.mkldnn
_cudnn: Any = torch.backends.cudnn

# torch may be told to round float32 operands, and by default lets cuDNN do so.
exact_float32 = {
    "cpu": _Override(lambda: _full_precision(_cpu, _cpu.conv, _cpu.matmul)),
    "cuda": _Override(
        lambda: _full_precision(_cudnn, _cudnn.conv, _cudnn.rnn, torch.backends.cuda.matmul)
    ),
}

tuned_cudnn = _Override(lambda: [(_cudnn, "benchmark", True)])


@contextlib.contextmanager
def default_modes() -> Iterator[None]:
    """For building what outlives the call, whatever modes the calling thread is in."""
    with torch.inference_mode(False), torch.no_grad(), torch.device("cpu"):
        yield


def thread_count(threads: int | None) -> int:
    """By default torch's own."""
    count = (
        torch.get_num_threads() if threads is None else whole_number("threads", threads, least=1)
    )
    if count > MAX_THREADS:
        raise InputError(f"threads must be at most {MAX_THREADS}, not {count}")
    return count


_thread_count_lock = threading.Lock()


def single_threaded_workers(count: int) -> ThreadPoolExecutor:
    """Threads in each of which torch uses no others.

    A batch on each core beats one batch on all: no core waits at the end of a layer, no OpenMP
    thread spins, and the arithmetic does not depend on the number of cores.
    """
    pool = ThreadPoolExecutor(count, thread_name_prefix="fastmargin")
    all_started = threading.Barrier(count)

    def confine() -> None:
        torch.get_num_threads()  # a thread's first call would overwrite the setting below
        torch.set_num_threads(1)
        all_started.wait()

    # The setting is per thread, but the last value set is also the default of threads yet to start.
    with _thread_count_lock:
        before = torch.get_num_threads()
        try:
            for started in [pool.submit(confine) for _ in range(count)]:
                started.result()
        finally:
            all_started.abort()  # frees the others if one could not start
            torch.set_num_threads(before)
    return pool
