"""An engine as CUDA graphs, which launch a whole network in one call."""

import bisect
import contextlib
import gc
import threading
import weakref
from collections.abc import Callable, Iterator, Sequence

import torch
from torch import Tensor

from fastmargin.engines.engine import Engine
from fastmargin.engines.torch_state import default_modes, tuned_cudnn
from fastmargin.errors import DeviceError

_capture_lock = threading.Lock()  # torch allows one graph capture at a time in a process
_POOLED_STREAMS = 32  # torch has this many of each priority on a GPU, and hands them out in turn
_stream_owners: weakref.WeakValueDictionary[int, object] = weakref.WeakValueDictionary()


@contextlib.contextmanager
def building(device: torch.device) -> Iterator[None]:
    """Around the making of replays."""
    with _capture_lock, default_modes(), torch.cuda.device(device):
        yield


def own_stream(owner: object, *, urgent: bool = False) -> torch.cuda.Stream:
    """One that no other owner gets while this one lives. Call it while `building`.

    A capture on a shared stream would swallow the work that another thread queues there.
    """
    for _ in range(2):
        for _ in range(_POOLED_STREAMS):
            stream = torch.cuda.Stream(priority=-1 if urgent else 0)
            if stream.cuda_stream not in _stream_owners:
                _stream_owners[stream.cuda_stream] = owner
                return stream
        gc.collect()
    raise DeviceError("too many models are open on this GPU; close some, or share one")


class Replay:
    """Runs the first rows of `input`, with a graph for each batch size. Each is checked when made.

    Use it on `stream` alone, and copy each output before the next call: the graphs share memory.
    With `search`, cuDNN times its algorithms to pick among them.
    """

    def __init__(
        self, engine: Engine, sizes: Sequence[int], stream: torch.cuda.Stream, *, search: bool
    ) -> None:
        self.engine, self.sizes, self.stream = engine, sorted(sizes), stream
        torch.cuda.current_stream().synchronize()  # the weights, before our stream reads them
        self._pool = torch.cuda.graph_pool_handle()
        self._runs: dict[int, Callable[[], Tensor]] = {}
        with torch.cuda.stream(stream), tuned_cudnn() if search else contextlib.nullcontext():
            self.input = engine.new_input(self.sizes[-1]).zero_()
            for size in reversed(self.sizes):  # so that the smaller reuse the largest's memory
                self._runs[size] = self._prepare(self.input[:size])
            for size in self.sizes:
                engine.check(size, self._run_copy)

    def __call__(self, count: int) -> Tensor:
        size = self.sizes[bisect.bisect_left(self.sizes, count)]
        return self._runs[size]()[:count]

    def _run_copy(self, images: Tensor) -> Tensor:
        self.input[: len(images)] = images
        return self(len(images))

    def _prepare(self, images: Tensor) -> Callable[[], Tensor]:
        engine = self.engine
        if not engine.capturable:
            return lambda: engine(images)

        graph = torch.cuda.CUDAGraph()
        for _ in range(2):  # cuDNN's search and the loading of kernels cannot be captured
            engine(images)
        with (
            _no_collection(),
            torch.cuda.graph(graph, self._pool, self.stream, capture_error_mode="thread_local"),
        ):
            out = engine(images)

        def replay() -> Tensor:
            graph.replay()
            return out

        return replay


@contextlib.contextmanager
def _no_collection() -> Iterator[None]:
    """Destroying an old graph, as the garbage collector may, breaks a capture in that thread."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()
