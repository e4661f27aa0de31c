"""The GPU: three streams, so that upload and scan, features and importance overlap.

While the host copies one window into pinned memory, the last one is uploaded and scanned on a
high-priority stream, and the features stream works through the patches found before that.
"""

import contextlib
import dataclasses
import itertools
import threading
from collections import deque
from collections.abc import Iterator
from typing import Literal

import numpy as np
import torch
from numpy.typing import NDArray

from fastmargin.duv.backends import base
from fastmargin.duv.backends.base import Backend, Ids, Job, PendingScan, Run, Window
from fastmargin.engines.graphs import Replay
from fastmargin.engines.kernel_check import check_kernels
from fastmargin.engines.plan import Plan
from fastmargin.engines.torch_state import default_modes
from fastmargin.errors import DeviceError
from fastmargin.networks.weights import Weights
from fastmargin.ops.arrays import dtype_name, gpu_index, to_numpy
from fastmargin.ops.images import copy_image

GRAPH_SIZES: tuple[int, ...] = (4, 16, 32, 64, 96, 128)
FIRST_BATCHES = (32, 64)  # small, so that the GPU starts early
WINDOW_BYTES = 16 * 2**20
# These bound the memory in flight, whatever the slide's size.
MAX_WINDOWS = 16
MAX_BATCHES = 8
_WORKSPACE_BYTES = 128 * 2**20

_building = threading.Lock()  # torch allows one graph capture at a time in a process


class CudaBackend(Backend):
    def __init__(
        self,
        plan: Plan,
        threads: int,
        features: Weights,
        importance: Weights | None,
        memory_bytes: int | None = None,
    ) -> None:
        self.plan, self.threads, self.decoders = plan, threads, threads
        self._turn = threading.Lock()  # runs share the graphs' input
        with _building, default_modes(), torch.cuda.device(plan.device):
            check_kernels(plan.device)
            reserved_before = torch.cuda.memory_reserved()
            self.features = base.feature_engine(features, plan)
            if importance is not None:
                self.importance = base.importance_engine(importance, plan)
            torch.cuda.current_stream().synchronize()  # the weights, before our streams read them

            sizes, self.max_windows = GRAPH_SIZES, MAX_WINDOWS
            if memory_bytes is not None:
                sizes, self.max_windows = self._fit(memory_bytes)
            search = memory_bytes is None  # cuDNN's search for algorithms takes what is free
            self.upload = torch.cuda.Stream(priority=-1)
            self.embed = Replay(self.features, sizes, torch.cuda.Stream(), search=search)
            self.explain: Replay | None = None
            if self.importance is not None:
                urgent = torch.cuda.Stream(priority=-1)
                self.explain = Replay(self.importance, (1,), urgent, search=search)

            used = torch.cuda.memory_reserved() - reserved_before + _in_flight(self.max_windows)
            if memory_bytes is not None and used > memory_bytes:
                raise _too_little(memory_bytes, used)

    def _fit(self, memory_bytes: int) -> tuple[tuple[int, ...], int]:
        """The graph sizes and the number of windows that should fit. The caller measures."""
        # Four maps are alive at once: in the graphs' pool, and in the run before capture.
        per_patch = 2 * 4 * self.features.largest_map_bytes
        fixed = 2 * self.features.weight_bytes + _WORKSPACE_BYTES
        if self.importance is not None:
            fixed += 2 * self.importance.weight_bytes + 2 * 4 * self.importance.largest_map_bytes
        for count in range(len(GRAPH_SIZES), 0, -1):
            sizes = GRAPH_SIZES[:count]
            windows = max(1, MAX_WINDOWS * sizes[-1] // GRAPH_SIZES[-1])
            needed = fixed + per_patch * sizes[-1] + _in_flight(windows)
            if needed <= memory_bytes:
                return sizes, windows
        raise _too_little(memory_bytes, needed)

    @contextlib.contextmanager
    def turn(self, job: Job) -> Iterator[None]:
        while not self._turn.acquire(timeout=0.02):
            job.stop_if_cancelled()
        try:
            yield
        finally:
            self._turn.release()

    def start(self, job: Job) -> Run:
        return CudaRun(job, self)

    def close(self) -> None:
        """Graphs and buffers go back to torch's allocator when this object is dropped."""


class CudaRun(Run):
    lookahead = 1

    def __init__(self, job: Job, backend: CudaBackend) -> None:
        self._backend, self._device = backend, backend.plan.device
        with torch.cuda.stream(backend.upload):
            super().__init__(job, backend, like=backend.embed.input)
        self._spans: deque[tuple[str, torch.cuda.Event, torch.cuda.Event]] = deque()
        # Each window is kept until the gather that reads it has run.
        self._windows: deque[tuple[torch.cuda.Event, Window]] = deque()
        self._batches: deque[tuple[torch.cuda.Event, Ids, torch.Tensor]] = deque()
        largest = backend.embed.sizes[-1]
        first = (size for size in FIRST_BATCHES if size < largest)
        self._targets = itertools.chain(first, itertools.repeat(largest))
        self._target = next(self._targets)
        self._gathered = np.empty(0, np.int64)  # the ids of the rows now in the engine's input
        self._heat: torch.Tensor | None = None

    def split(self, window: Window) -> Iterator[Window]:
        if self._is_resident(window):
            yield window
            return
        grid = self.job.grid
        cell_bytes = (grid.y_edges[1] + 1) * (grid.x_edges[1] + 1) * 3 * window.pixels.itemsize
        cells = max(1, int(WINDOW_BYTES // cell_bytes))
        across = min(cells, window.cols.stop - window.cols.start)
        for rows in _chunks(window.rows, cells // across):
            for cols in _chunks(window.cols, across):
                ys, xs = grid.region(rows, cols)
                pixels = window.pixels[
                    ys.start - window.y : ys.stop - window.y,
                    xs.start - window.x : xs.stop - window.x,
                ]
                yield Window(pixels, rows, cols, ys.start, xs.start, window.channel_order)

    def scan(self, window: Window, sign: Literal[1, -1] = 1) -> PendingScan:
        stream = self._backend.upload
        if self._is_resident(window):
            stream.wait_stream(torch.cuda.current_stream(self._device))
        else:
            window = self._upload(window)
        with self._on(stream, "scan") as scanned:
            self.totals.add(
                window.pixels, x=window.x, y=window.y, channel_order=window.channel_order, sign=sign
            )
            counts = _download(self.totals.counts[window.rows])

        def wait() -> tuple[Window, NDArray[np.int64]]:
            scanned.synchronize()
            return window, counts.numpy()[:, window.cols]

        return wait

    def embed(self, window: Window, boxes: NDArray[np.int64], ids: Ids, *, last: bool) -> None:
        # The host has waited for this window's scan, so every stream may read its pixels.
        replay, done = self._backend.embed, 0
        while done < len(ids):
            self.job.stop_if_cancelled()
            filled = len(self._gathered)
            some = slice(done, min(len(ids), done + self._target - filled))
            done = some.stop
            self._gathered = np.concatenate([self._gathered, ids[some]])
            with self._on(replay.stream, "gather") as gathered:
                out = replay.input[filled : len(self._gathered)]
                self.gather(replay.engine, window, boxes[some], out, threads=1)
            if done == len(ids):
                self._windows.append((gathered, window))
            if len(self._gathered) == self._target:
                self._launch()
        if last and len(self._gathered):
            self._launch()
        self._clock()
        most = self._backend.max_windows
        while self._windows and (len(self._windows) > most or self._windows[0][0].query()):
            self._windows[0][0].synchronize()
            self._windows.popleft()

    def explain(self) -> None:
        replay = self._backend.explain
        assert replay is not None
        replay.stream.wait_stream(self._backend.upload)
        with self._on(replay.stream, "importance"):
            replay.input[0] = replay.engine.normalize(self.totals.overview())
            self._heat = _download(replay(1)[0])

    def wait(self) -> NDArray[np.float32] | None:
        self._deliver(until_queued=0)
        self.close()
        self._clock()
        return None if self._heat is None else self._heat.numpy().copy()

    def close(self) -> None:
        self._backend.upload.synchronize()
        for replay in (self._backend.embed, self._backend.explain):
            if replay is not None:
                replay.stream.synchronize()

    def _clock(self) -> None:
        """Book the times of the work that has ended, now rather than after the last of it."""
        while self._spans and self._spans[0][2].query():
            stage, start, end = self._spans.popleft()
            self.job.watch.add(stage, start.elapsed_time(end) / 1000)

    def _is_resident(self, window: Window) -> bool:
        index = gpu_index(window.pixels)
        return index is not None and index == self._device.index

    def _upload(self, window: Window) -> Window:
        height, width, _ = window.pixels.shape
        with self.job.watch.stage("upload"):
            # Rows of a multiple of four pixels let the scan load whole words.
            dtype = getattr(torch, dtype_name(window.pixels))
            staged = _pinned((height, -(-width // 4) * 4, 3), dtype)
            copy_image(
                to_numpy(window.pixels),
                staged.numpy()[:, :width],
                channel_order=window.channel_order,
                threads=self._backend.threads,
            )
        with self._on(self._backend.upload, "upload"):
            pixels = staged.to(self._device, non_blocking=True)[:, :width]
        return dataclasses.replace(window, pixels=pixels, channel_order="rgb")

    def _launch(self) -> None:
        replay = self._backend.embed
        with self._on(replay.stream, "features") as finished:
            features = _download(replay(len(self._gathered)))
        self._batches.append((finished, self._gathered, features))
        self._gathered, self._target = self._gathered[:0], next(self._targets)
        self._deliver(until_queued=MAX_BATCHES)

    def _deliver(self, *, until_queued: int) -> None:
        while self._batches and (len(self._batches) > until_queued or self._batches[0][0].query()):
            finished, ids, features = self._batches.popleft()
            finished.synchronize()
            self.job.sink(ids, features.numpy())

    @contextlib.contextmanager
    def _on(self, stream: torch.cuda.Stream, stage: str) -> Iterator[torch.cuda.Event]:
        """Queues the block's work on the stream. Gives the event that marks its end."""
        start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
        with torch.cuda.stream(stream):
            start.record(stream)
            yield end
            end.record(stream)
        self._spans.append((stage, start, end))


def _in_flight(windows: int) -> int:
    return (windows + 3) * WINDOW_BYTES  # with those being uploaded, scanned and gathered


def _too_little(given: int, needed: int) -> DeviceError:
    return DeviceError(f"gpu_memory_mb is {given >> 20}, but this model needs {-(-needed >> 20)}")


def _chunks(span: slice, size: int) -> Iterator[slice]:
    return (slice(at, min(at + size, span.stop)) for at in range(span.start, span.stop, size))


def _pinned(shape: tuple[int, ...], dtype: torch.dtype) -> torch.Tensor:
    """From torch's cache, which does not lend a block again until the copies on it have run."""
    return torch.empty(shape, dtype=dtype, device="cpu", pin_memory=True)


def _download(tensor: torch.Tensor) -> torch.Tensor:
    return _pinned(tensor.shape, tensor.dtype).copy_(tensor, non_blocking=True)
