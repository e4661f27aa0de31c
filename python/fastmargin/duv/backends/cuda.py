"""The GPU: three streams, so that upload and scan, features and importance overlap.

While the host copies one window into pinned memory, the last one is uploaded and scanned on a
high-priority stream, and the features stream works through the patches found before that.
"""

import contextlib
import dataclasses
import itertools
import threading
from collections import deque
from collections.abc import Iterator, Sequence
from typing import Any, Literal

import numpy as np
import torch
from numpy.typing import NDArray

from fastmargin.duv.backends import base, nvjpeg
from fastmargin.duv.backends.base import Backend, Ids, Job, PendingScan, Run, Window
from fastmargin.engines.calibration import Calibration
from fastmargin.engines.compiled import fastest
from fastmargin.engines.engine import Engine, dtype_of
from fastmargin.engines.graphs import Replay, building, own_stream
from fastmargin.engines.kernel_check import check_kernels
from fastmargin.engines.plan import Plan
from fastmargin.engines.reference import Reference
from fastmargin.errors import DeviceError
from fastmargin.io.slides.base import Band, Slide
from fastmargin.networks.backbones import feature_network, importance_network
from fastmargin.networks.weights import Weights
from fastmargin.ops.arrays import Array, dtype_name, gpu_index, to_numpy
from fastmargin.ops.images import copy_image

GRAPH_SIZES: tuple[int, ...] = (4, 16, 32, 64, 96, 128)
FIRST_BATCHES = (32, 64)  # small, so that the GPU starts early
EXACT_BATCH = 4  # a recheck takes few patches, and this keeps its memory small
WINDOW_BYTES = 16 * 2**20
# These bound the memory in flight, whatever the slide's size.
MAX_WINDOWS = 16
MAX_BATCHES = 8
_WORKSPACE_BYTES = 128 * 2**20


class CudaBackend(Backend):
    def __init__(
        self,
        plan: Plan,
        threads: int,
        features: Weights,
        importance: Weights | None,
        memory_bytes: int | None = None,
        *,
        exact: bool = False,
        calibration: Calibration | None = None,
    ) -> None:
        self.threads = self.decoders = threads
        self._turn = threading.Lock()  # runs share the graphs' input
        self._decoders_turn = threading.Lock()
        self._has_memory_limit = memory_bytes is not None
        with building(plan.device):
            check_kernels(plan.device)
            torch.cuda.empty_cache()  # a capture would, and so hide as much of what we take
            reserved_before = torch.cuda.memory_reserved()
            reference = base.reference_of(feature_network(features))
            needs_twin = exact and plan.precision != "fp32"
            in_fp32 = [(reference, EXACT_BATCH)] if needs_twin else []
            if importance is not None:
                explainer = base.reference_of(importance_network(importance))
                in_fp32.append((explainer, 1))
            sizes, self.max_windows = GRAPH_SIZES, MAX_WINDOWS
            if memory_bytes is not None:
                sizes, self.max_windows = _fit(memory_bytes, reference, dtype_of(plan), in_fp32)

            search = memory_bytes is None  # cuDNN's search for algorithms takes what is free
            outside_torch = 0

            def replay(
                network: Reference, plan: Plan, sizes: Sequence[int], stream: torch.cuda.Stream
            ) -> Replay:
                nonlocal outside_torch
                plan = fastest(network, plan, max(sizes), calibration)
                engine = Engine(network, plan, calibration, max(sizes))
                outside_torch += engine.bytes_outside_torch
                return Replay(engine, sizes, stream, search=search)

            self.upload, self._decoder = own_stream(self, urgent=True), own_stream(self)
            self.embed = self.exact = replay(reference, plan, sizes, own_stream(self))
            self.features, self.plan = self.embed.engine, self.embed.engine.plan
            if needs_twin:
                self.exact = replay(reference, plan.in_fp32(), (EXACT_BATCH,), self.embed.stream)
            self.explain: Replay | None = None
            if importance is not None:
                urgent = own_stream(self, urgent=True)
                self.explain = replay(explainer, plan.in_fp32(), (1,), urgent)
                self.importance = self.explain.engine

            used = torch.cuda.memory_reserved() - reserved_before
            used += outside_torch + _in_flight(self.max_windows)
            if memory_bytes is not None and used > memory_bytes:
                raise _too_little(memory_bytes, used)

    @contextlib.contextmanager
    def turn(self, job: Job) -> Iterator[None]:
        while not self._turn.acquire(timeout=0.02):
            job.stop_if_cancelled()
        try:
            yield
        finally:
            self._turn.release()

    def bands(self, slide: Slide, job: Job) -> Iterator[Band]:
        # nvJPEG holds the whole image, which a limit on memory has not allowed for.
        if (
            job.loosely_decoded is not None
            and not self._has_memory_limit
            and (image := nvjpeg.decode(slide, self.plan.device, self._decoding)) is not None
        ):
            job.loosely_decoded.set()
            yield Band(0, image)
        else:
            yield from super().bands(slide, job)

    @contextlib.contextmanager
    def _decoding(self) -> Iterator[None]:
        """A stream with nothing queued, which is left so.

        nvJPEG writes its image without waiting for the stream that the memory came from. On a busy
        one, torch would give it a block that queued work has yet to read, such as another slide.
        """
        with self._decoders_turn, torch.cuda.stream(self._decoder):
            try:
                yield
            finally:
                self._decoder.synchronize()

    def is_busy(self) -> bool:
        return self._turn.locked()

    def start(self, job: Job, *, exact: bool = False) -> Run:
        assert not exact or self.exact.engine.plan.precision == "fp32"
        return CudaRun(job, self, self.exact if exact else self.embed, scanned=not exact)

    def close(self) -> None:
        """Graphs and buffers go back to torch's allocator when this object is dropped."""


class CudaRun(Run):
    lookahead = 1

    def __init__(self, job: Job, backend: CudaBackend, replay: Replay, *, scanned: bool) -> None:
        self._replay, self._scanned = replay, scanned
        self._backend, self._device = backend, backend.plan.device
        with torch.cuda.stream(backend.upload):
            super().__init__(job, backend, like=backend.embed.input)
        self._spans: deque[tuple[str, torch.cuda.Event, torch.cuda.Event]] = deque()
        # Each window is kept until the gather that reads it has run.
        self._windows: deque[tuple[torch.cuda.Event, Window]] = deque()
        self._batches: deque[tuple[torch.cuda.Event, Ids, torch.Tensor]] = deque()
        largest = replay.sizes[-1]
        first = (size for size in FIRST_BATCHES if size < largest)
        self._targets = itertools.chain(first, itertools.repeat(largest))
        self._target = next(self._targets)
        self._gathered = np.empty(0, np.int64)  # the ids of the rows now in the engine's input
        self._heat: torch.Tensor | None = None
        # Where our work ends on each stream. What follows may be the next slide's.
        self._ends: dict[torch.cuda.Stream, torch.cuda.Event] = {}
        self._pinned: NDArray[Any] | None = None  # a whole slide that needs no staging

    def split(self, window: Window) -> Iterator[Window]:
        if self._is_resident(window):
            yield window
            return
        grid = self.job.grid
        # Only for a whole slide does the caller wait for the scans before its pixels may change.
        if window.pixels.shape[:2] == grid.size and _is_pinned(window.pixels):
            self._pinned = to_numpy(window.pixels)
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
        window = self._on_the_device(window)
        with self._on(self._backend.upload, "scan") as scanned:
            self.totals.add(
                window.pixels, x=window.x, y=window.y, channel_order=window.channel_order, sign=sign
            )
            counts = _download(self.totals.counts[window.rows])

        def wait() -> tuple[Window, NDArray[np.int64]]:
            scanned.synchronize()
            return window, counts.numpy()[:, window.cols]

        return wait

    def embed(self, window: Window, boxes: NDArray[np.int64], ids: Ids, *, last: bool) -> None:
        replay, done = self._replay, 0
        # Once the host has waited for a window's scan, every stream may read its pixels.
        if not self._scanned:
            window = self._on_the_device(window)
            replay.stream.wait_stream(self._backend.upload)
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
            self.overview = self.totals.overview()
            replay.input[0] = replay.engine.normalize(self.overview)
            self._heat = _download(replay(1)[0])

    def wait(self) -> NDArray[np.float32] | None:
        self._deliver(until_queued=0)
        self.close()
        self._clock()
        return None if self._heat is None else self._heat.numpy().copy()

    def close(self) -> None:
        for end in self._ends.values():
            end.synchronize()

    def _clock(self) -> None:
        """Book the times of the work that has ended, now rather than after the last of it."""
        while self._spans and self._spans[0][2].query():
            stage, start, end = self._spans.popleft()
            self.job.watch.add(stage, start.elapsed_time(end) / 1000)

    def _is_resident(self, window: Window) -> bool:
        index = gpu_index(window.pixels)
        return index is not None and index == self._device.index

    def _on_the_device(self, window: Window) -> Window:
        """The upload stream may read the pixels of the window that this gives."""
        if self._is_resident(window):
            self._backend.upload.wait_stream(torch.cuda.current_stream(self._device))
            return window
        host = to_numpy(window.pixels)
        if (
            self._pinned is not None
            and host.flags.c_contiguous
            and np.may_share_memory(host, self._pinned)
        ):
            with self._on(self._backend.upload, "upload"):
                pixels = torch.from_numpy(host).to(self._device, non_blocking=True)
            return dataclasses.replace(window, pixels=pixels)

        height, width, _ = window.pixels.shape
        with self.job.watch.stage("upload"):
            # Rows of a multiple of four pixels let the scan load whole words.
            dtype = getattr(torch, dtype_name(window.pixels))
            staged = _pinned((height, -(-width // 4) * 4, 3), dtype)
            copy_image(
                host,
                staged.numpy()[:, :width],
                channel_order=window.channel_order,
                threads=self._backend.threads,
            )
        with self._on(self._backend.upload, "upload"):
            pixels = staged.to(self._device, non_blocking=True)[:, :width]
        return dataclasses.replace(window, pixels=pixels, channel_order="rgb")

    def _launch(self) -> None:
        replay = self._replay
        with self._on(replay.stream, "features") as finished:
            out = replay(len(self._gathered))
            features = out.clone() if self.job.sink_takes_tensors else _download(out)
        self._batches.append((finished, self._gathered, features))
        self._gathered, self._target = self._gathered[:0], next(self._targets)
        self._deliver(until_queued=MAX_BATCHES)

    def _deliver(self, *, until_queued: int) -> None:
        while self._batches and (len(self._batches) > until_queued or self._batches[0][0].query()):
            finished, ids, features = self._batches.popleft()
            finished.synchronize()
            self.job.sink(ids, features if self.job.sink_takes_tensors else features.numpy())

    @contextlib.contextmanager
    def _on(self, stream: torch.cuda.Stream, stage: str) -> Iterator[torch.cuda.Event]:
        """Queues the block's work on the stream. Gives the event that marks its end."""
        start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
        with torch.cuda.stream(stream):
            start.record(stream)
            try:
                yield end
            finally:
                end.record(stream)
                self._ends[stream] = end
        self._spans.append((stage, start, end))


def _fit(
    memory_bytes: int, features: Reference, dtype: torch.dtype, in_fp32: list[tuple[Reference, int]]
) -> tuple[tuple[int, ...], int]:
    """The graph sizes and the number of windows that should fit. The caller measures."""
    weights, per_patch = _footprint(features, dtype)
    fixed = weights + _WORKSPACE_BYTES
    for reference, batch in in_fp32:
        weights, per_image = _footprint(reference, torch.float32)
        fixed += weights + batch * per_image
    for count in range(len(GRAPH_SIZES), 0, -1):
        sizes = GRAPH_SIZES[:count]
        windows = max(1, MAX_WINDOWS * sizes[-1] // GRAPH_SIZES[-1])
        needed = fixed + per_patch * sizes[-1] + _in_flight(windows)
        if needed <= memory_bytes:
            return sizes, windows
    raise _too_little(memory_bytes, needed)


def _footprint(reference: Reference, dtype: torch.dtype) -> tuple[int, int]:
    """Bytes for the weights, and for each image of a batch."""
    # Four maps are alive at once: in the graphs' pool, and in the run before capture.
    values = 2 * reference.weight_count(), 2 * 4 * reference.largest_map()
    return values[0] * dtype.itemsize, values[1] * dtype.itemsize


def _in_flight(windows: int) -> int:
    return (windows + 3) * WINDOW_BYTES  # with those being uploaded, scanned and gathered


def _too_little(given: int, needed: int) -> DeviceError:
    return DeviceError(f"gpu_memory_mb is {given >> 20}, but this model needs {-(-needed >> 20)}")


def _chunks(span: slice, size: int) -> Iterator[slice]:
    return (slice(at, min(at + size, span.stop)) for at in range(span.start, span.stop, size))


def _is_pinned(pixels: Array) -> bool:
    if gpu_index(pixels) is not None:
        return False
    host = to_numpy(pixels)
    return host.flags.c_contiguous and host.flags.writeable and torch.from_numpy(host).is_pinned()


def _pinned(shape: tuple[int, ...], dtype: torch.dtype) -> torch.Tensor:
    """From torch's cache, which does not lend a block again until the copies on it have run."""
    return torch.empty(shape, dtype=dtype, device="cpu", pin_memory=True)


def _download(tensor: torch.Tensor) -> torch.Tensor:
    return _pinned(tensor.shape, tensor.dtype).copy_(tensor, non_blocking=True)
