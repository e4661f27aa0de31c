"""The CPU: the caller's thread scans and gathers, and each core runs a small batch of its own."""

import dataclasses
from collections.abc import Callable, Iterator
from concurrent import futures
from typing import Any, Literal

import numpy as np
import torch
from numpy.typing import NDArray

from fastmargin.duv.backends import base
from fastmargin.duv.backends.base import Backend, Ids, Job, PendingScan, Run, Window
from fastmargin.engines.engine import Engine
from fastmargin.engines.plan import Plan
from fastmargin.engines.torch_state import single_threaded_workers
from fastmargin.io.slides.base import Workers
from fastmargin.networks.weights import Weights
from fastmargin.ops.arrays import gpu_index, to_numpy

# Larger batches fall out of the cache. The first is the one that weights are laid out for.
BATCH_SIZES = (4, 2, 1)


class CpuBackend(Backend):
    def __init__(self, plan: Plan, threads: int, features: Weights, importance: Weights | None):
        self.plan, self.threads = plan, threads
        self.workers = single_threaded_workers(threads)
        self.decoders = Workers(self.workers, threads)
        try:
            first = self.workers.submit(_warm, base.feature_engine, features, plan, BATCH_SIZES)
            if importance is not None:
                second = self.workers.submit(_warm, base.importance_engine, importance, plan, (1,))
                self.importance = second.result()
            self.features = first.result()
        except BaseException:
            self.close()
            raise

    def start(self, job: Job) -> Run:
        return CpuRun(job, self)

    def close(self) -> None:
        self.workers.shutdown(cancel_futures=True)


class CpuRun(Run):
    def __init__(self, job: Job, backend: CpuBackend) -> None:
        super().__init__(job, backend, like=np.empty(0))
        self._backend = backend
        self._queued: set[futures.Future[Any]] = set()
        self._heat: futures.Future[NDArray[np.float32]] | None = None

    def scan(self, window: Window, sign: Literal[1, -1] = 1) -> PendingScan:
        if gpu_index(window.pixels) is not None:
            with self.job.watch.stage("read"):
                window = dataclasses.replace(window, pixels=to_numpy(window.pixels))
        with self.job.watch.stage("scan"):
            self.totals.add(
                window.pixels,
                x=window.x,
                y=window.y,
                channel_order=window.channel_order,
                sign=sign,
                threads=self._backend.threads,
            )
        return lambda: (window, self.totals.counts[window.rows, window.cols])

    def embed(self, window: Window, boxes: NDArray[np.int64], ids: Ids, *, last: bool) -> None:
        engine, workers = self._backend.features, self._backend.threads
        for batch in _batches(len(ids), workers if last else 1):
            self._wait(until_queued=2 * workers)
            with self.job.watch.stage("gather"):
                images = engine.new_input(batch.stop - batch.start)
                # One thread gathers for about sixteen workers.
                self.gather(engine, window, boxes[batch], images, threads=1 + workers // 16)
            self._submit(self._embed, images, ids[batch])

    def explain(self) -> None:
        self._heat = self._submit(self._explain, self._backend.importance)

    def wait(self) -> NDArray[np.float32] | None:
        self._wait(until_queued=0)
        return None if self._heat is None else self._heat.result()

    def close(self) -> None:
        futures.wait([task for task in self._queued if not task.cancel()])

    def _embed(self, images: torch.Tensor, ids: Ids) -> None:
        with self.job.watch.stage("features"):
            features = self._backend.features(images).numpy()
        self.job.sink(ids, features)

    def _explain(self, engine: Engine) -> NDArray[np.float32]:
        with self.job.watch.stage("importance"):
            overview = engine.normalize(torch.from_numpy(self.totals.overview()))
            return engine(overview[None])[0].numpy()

    def _submit(self, task: Callable[..., Any], *arguments: Any) -> futures.Future[Any]:
        queued = self._backend.workers.submit(task, *arguments)
        self._queued.add(queued)
        return queued

    def _wait(self, *, until_queued: int) -> None:
        while len(self._queued) > until_queued:
            self.job.stop_if_cancelled()
            done, self._queued = futures.wait(self._queued, return_when=futures.FIRST_COMPLETED)
            for task in done:
                task.result()


def _warm(
    build: Callable[[Weights, Plan], Engine], weights: Weights, plan: Plan, sizes: tuple[int, ...]
) -> Engine:
    engine = build(weights, plan)
    for size in sizes:
        engine.check(size)
    return engine


def _batches(count: int, workers: int) -> Iterator[slice]:
    """They shrink towards the end, so that the workers finish together."""
    start = 0
    while start < count:
        share = max(1, (count - start) // workers)
        size = next(size for size in BATCH_SIZES if size <= share)
        yield slice(start, start + size)
        start += size
