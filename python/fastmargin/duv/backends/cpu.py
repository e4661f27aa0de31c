"""The CPU: the caller's thread scans and gathers, and each core runs a small batch of its own."""

import dataclasses
from collections.abc import Callable
from concurrent import futures
from typing import Any, Literal

import numpy as np
import torch
from numpy.typing import NDArray

from fastmargin.duv.backends import base
from fastmargin.duv.backends.base import Backend, Ids, Job, PendingScan, Run, Window
from fastmargin.engines.calibration import Calibration
from fastmargin.engines.engine import Engine
from fastmargin.engines.kept import KeptNetwork
from fastmargin.engines.plan import Plan
from fastmargin.engines.runner import batches
from fastmargin.engines.torch_state import single_threaded_workers
from fastmargin.io.slides.base import Workers
from fastmargin.networks.backbones import Network, feature_network, importance_network
from fastmargin.networks.weights import Weights
from fastmargin.ops.arrays import gpu_index, to_numpy

BATCH = 4  # larger ones fall out of the cache


class CpuBackend(Backend):
    def __init__(
        self,
        plan: Plan,
        threads: int,
        features: Weights,
        importance: Weights | None,
        *,
        exact: bool = False,
        calibration: Calibration | None = None,
        keep: bool = False,
    ) -> None:
        self.threads = threads
        self.workers = single_threaded_workers(threads)
        self.decoders = Workers(self.workers, threads)

        def network(build: Callable[[Weights], Network], weights: Weights) -> KeptNetwork:
            identity = (build.__name__, weights.name, weights.sha256) if keep else None
            return KeptNetwork(identity, lambda: base.reference_of(build(weights)))

        def start(network: KeptNetwork, plan: Plan, batch: int) -> futures.Future[Engine]:
            return self.workers.submit(lambda: _warm(Engine(network, plan, calibration), batch))

        try:
            embedder = network(feature_network, features)
            embedding = rechecking = start(embedder, plan, BATCH)
            if importance is not None:
                # Always fp32: rounding can change the top class, and with it the whole map.
                explaining = start(network(importance_network, importance), plan.in_fp32(), 1)
            if exact and plan.precision != "fp32":
                rechecking = start(embedder, plan.in_fp32(), 1)
            self.features, self.exact = embedding.result(), rechecking.result()
            if importance is not None:
                self.importance = explaining.result()
        except BaseException:
            self.close()
            raise
        self.plan = self.features.plan

    def start(self, job: Job, *, exact: bool = False) -> Run:
        if not exact:
            return CpuRun(job, self, self.features, BATCH)
        assert self.exact.plan.precision == "fp32"
        return CpuRun(job, self, self.exact, 1)  # in fp32, larger batches gain little

    def close(self) -> None:
        self.workers.shutdown(cancel_futures=True)


class CpuRun(Run):
    def __init__(self, job: Job, backend: CpuBackend, engine: Engine, batch: int) -> None:
        super().__init__(job, backend, like=np.empty(0))
        self._backend, self._engine, self._batch = backend, engine, batch
        self._held, self._held_ids = engine.new_input(0), np.empty(0, np.int64)
        self._queued: set[futures.Future[Any]] = set()
        self._heat: futures.Future[NDArray[np.float32]] | None = None

    def scan(self, window: Window, sign: Literal[1, -1] = 1) -> PendingScan:
        window = _on_the_host(window, self.job)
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
        window, workers = _on_the_host(window, self.job), self._backend.threads
        held = len(self._held_ids)
        ids = np.concatenate([self._held_ids, ids])
        count = len(ids) if last else len(ids) // self._batch * self._batch
        # Patches short of a batch wait for the next window, since small batches cost more.
        for batch in *batches(count, self._batch, workers if last else 1), slice(count, len(ids)):
            self._wait(until_queued=2 * workers)
            with self.job.watch.stage("gather"):
                images = self._engine.new_input(batch.stop - batch.start)
                old = self._held[batch]
                images[: len(old)] = old
                if len(new := boxes[max(0, batch.start - held) : max(0, batch.stop - held)]):
                    # One thread gathers for about sixteen workers.
                    self.gather(self._engine, window, new, images[len(old) :], 1 + workers // 16)
            if batch.start < count:
                self._submit(self._embed, images, ids[batch])
        self._held, self._held_ids = images, ids[count:]

    def explain(self) -> None:
        self.overview = self.totals.overview()
        self._heat = self._submit(self._explain, self._backend.importance, self.overview)

    def wait(self) -> NDArray[np.float32] | None:
        self._wait(until_queued=0)
        return None if self._heat is None else self._heat.result()

    def close(self) -> None:
        futures.wait([task for task in self._queued if not task.cancel()])

    def _embed(self, images: torch.Tensor, ids: Ids) -> None:
        with self.job.watch.stage("features"):
            features = self._engine(images).numpy()
        self.job.sink(ids, features)

    def _explain(self, engine: Engine, overview: NDArray[np.float64]) -> NDArray[np.float32]:
        with self.job.watch.stage("importance"):
            return engine(engine.normalize(torch.from_numpy(overview))[None])[0].numpy()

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


def _on_the_host(window: Window, job: Job) -> Window:
    if gpu_index(window.pixels) is None:
        return window
    with job.watch.stage("read"):
        return dataclasses.replace(window, pixels=to_numpy(window.pixels))


def _warm(engine: Engine, batch: int) -> Engine:
    """The largest batch first, since the weights are laid out for it."""
    while batch:
        engine.check(batch)
        batch //= 2
    return engine
