"""Who is using a backend, so that it is closed only after them."""

import contextlib
import os
import threading
from collections.abc import Callable, Iterator

import torch

from fastmargin.duv.backends.base import Backend
from fastmargin.errors import DeviceError
from fastmargin.ops.memory import return_freed_memory

_this_thread = threading.local()


@contextlib.contextmanager
def inside_a_call() -> Iterator[None]:
    """Marks a block that other threads may be waiting on."""
    before, _this_thread.inside = not may_wait(), True
    try:
        yield
    finally:
        _this_thread.inside = before


def may_wait() -> bool:
    """Not in a callback or a signal handler within such a block, where it could be for ever."""
    return not getattr(_this_thread, "inside", False)


class Lender:
    def __init__(self, backend: Backend) -> None:
        self._backend: Backend | None = backend
        self._on_gpu = backend.plan.device.type == "cuda"
        self._process = os.getpid()
        self._changed = threading.Condition()
        self._closing = False
        self._cancels: set[Callable[[], object]] = set()  # one for each borrower

    @contextlib.contextmanager
    def lend(self, cancel: Callable[[], object]) -> Iterator[Backend]:
        """The backend, for the calling thread. `cancel` must make it leave the block soon."""
        self.require_same_process()
        with inside_a_call():
            try:
                with self._changed:
                    self._cancels.add(cancel)
                    if self._closing or self._backend is None:
                        raise DeviceError("the Classifier is closed")
                yield self._backend
            finally:
                with self._changed:
                    self._cancels.discard(cancel)
                    self._close_if_unused()

    def require_same_process(self) -> None:
        if os.getpid() != self._process:
            raise DeviceError("a Classifier's threads do not survive a fork; make one in the child")

    def close(self) -> None:
        """Where it may not wait for the borrowers, the last of them closes the backend."""
        if os.getpid() != self._process:
            return
        with self._changed:
            self._closing = True
            cancels = list(self._cancels)
            self._close_if_unused()
        for cancel in cancels:
            cancel()
        if may_wait():
            with self._changed:
                self._changed.wait_for(lambda: self._backend is None)
            return_freed_memory()
            if self._on_gpu:
                torch.cuda.empty_cache()

    def _close_if_unused(self) -> None:
        if self._closing and not self._cancels and self._backend is not None:
            backend, self._backend = self._backend, None
            self._changed.notify_all()
            backend.close()
