"""Who is using a backend, so that closing it can stop them first."""

import contextlib
import gc
import os
import threading
from collections.abc import Callable, Iterator

import torch

from fastmargin.duv.backends.base import Backend
from fastmargin.errors import DeviceError


class Lender:
    def __init__(self, backend: Backend) -> None:
        self._backend: Backend | None = backend
        self._process = os.getpid()
        self._changed = threading.Condition()
        self._borrowers: dict[Callable[[], object], int] = {}  # how to cancel each, and its thread

    @contextlib.contextmanager
    def lend(self, cancel: Callable[[], object]) -> Iterator[Backend]:
        """The backend, for the calling thread. `cancel` must make it leave the block soon."""
        self.require_same_process()
        with self._changed:
            if (backend := self._backend) is None:
                raise DeviceError("the Classifier is closed")
            self._borrowers[cancel] = threading.get_ident()
        try:
            yield backend
        finally:
            with self._changed:
                del self._borrowers[cancel]
                self._changed.notify_all()

    def require_same_process(self) -> None:
        if os.getpid() != self._process:
            raise DeviceError("a Classifier's threads do not survive a fork; make one in the child")

    def close(self) -> None:
        if os.getpid() != self._process:
            return
        with self._changed:
            backend, self._backend = self._backend, None
            cancels = list(self._borrowers)
        for cancel in cancels:
            cancel()
        with self._changed:  # a callback or a signal handler may close, and cannot wait for itself
            self._changed.wait_for(lambda: set(self._borrowers.values()) <= {threading.get_ident()})
        if backend is not None:
            backend.close()
            on_gpu = backend.plan.device.type == "cuda"
            del backend
            gc.collect()  # a traced network refers to itself
            if on_gpu:
                torch.cuda.empty_cache()
