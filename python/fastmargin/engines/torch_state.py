"""The global torch settings that we change. Each is given back."""

import contextlib
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import torch


class _Override:
    """Holds settings while any thread is inside, and restores them when the last one leaves."""

    def __init__(self, changes: Callable[[], list[tuple[Any, str, object]]]) -> None:
        self._changes = changes
        self._lock = threading.Lock()
        self._inside = 0
        self._saved: list[tuple[Any, str, object]] = []

    @contextlib.contextmanager
    def __call__(self) -> Iterator[None]:
        with self._lock:
            if not self._inside:
                changes = self._changes()
                self._saved = [(owner, name, getattr(owner, name)) for owner, name, _ in changes]
                for change in changes:
                    setattr(*change)
            self._inside += 1
        try:
            yield
        finally:
            with self._lock:
                self._inside -= 1
                if not self._inside:
                    for saved in self._saved:
                        setattr(*saved)


def _full_precision(*operators: Any) -> list[tuple[Any, str, object]]:
    rounding = [op for op in operators if op.fp32_precision in ("tf32", "bf16")]
    return [(op, "fp32_precision", "ieee") for op in rounding]


_backends: Any = torch.backends

# torch may be told to round float32 operands, and by default lets cuDNN do so.
exact_float32 = {
    "cpu": _Override(lambda: _full_precision(_backends.mkldnn.conv, _backends.mkldnn.matmul)),
    "cuda": _Override(lambda: _full_precision(_backends.cudnn.conv, _backends.cuda.matmul)),
}

tuned_cudnn = _Override(lambda: [(_backends.cudnn, "benchmark", True)])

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
