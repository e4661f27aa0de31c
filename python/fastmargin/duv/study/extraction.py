"""All that the networks say of each image: computed once, here or on a cluster, and cached."""

import contextlib
import dataclasses
import functools
import math
from collections.abc import Generator, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np
import psutil
import torch
from numpy.typing import NDArray

from fastmargin.duv import many, pipeline
from fastmargin.duv.backends import open_backend
from fastmargin.duv.backends.base import Ids, Job
from fastmargin.duv.backends.lender import Lender
from fastmargin.duv.classifier import versions
from fastmargin.duv.settings import Settings
from fastmargin.duv.study.case import Case
from fastmargin.duv.timing import Stopwatch
from fastmargin.engines.plan import choose
from fastmargin.engines.torch_state import thread_count
from fastmargin.errors import DeviceError, InputError
from fastmargin.io.cache import ArrayCache, key_of
from fastmargin.learning.progress import bar
from fastmargin.networks.weights import Weights
from fastmargin.ops.arrays import to_numpy

ORIENTATIONS = 8
_COPIES = 2  # of the features' size, at the peak: themselves, and XGBoost's bins and sketches


@dataclass(frozen=True)
class Compute:
    """What the user asked for. Each machine makes its own plan from it."""

    device: str | torch.device
    engine: str
    precision: str
    threads: int | None
    scheduler: str | None


@dataclass(frozen=True, eq=False)
class Description:
    features: NDArray[np.float32]  # valid patches in row-major order × orientations × features
    foreground: NDArray[np.int64]  # this and the next five as in a Survey
    valid: NDArray[np.bool_]
    texture: NDArray[np.int64]
    overview: NDArray[np.uint8]  # empty where no importance network ran; the map is then flat
    heat: NDArray[np.float32]
    contrast: float
    has_unwritten_space: bool
    device: str
    engine: str
    precision: str
    importance_sha256: str = ""  # of the network that made the map

    @classmethod
    def of_arrays(cls, arrays: dict[str, NDArray[Any]]) -> Self:
        values: dict[str, Any] = {k: v if v.ndim else v.item() for k, v in arrays.items()}
        return cls(**values)

    def with_features_of(self, other: "Description") -> Self:
        taken = ("features", "device", "engine", "precision")
        return replace(self, **{name: getattr(other, name) for name in taken})


class Request(NamedTuple):
    case: Case
    orientations: int  # with none, only the importance network runs


def describe(settings: Settings, lender: Lender, request: Request) -> Description:
    case, orientations = request
    batches: dict[int, NDArray[np.float32]] = {}

    def keep(ids: Ids, features: NDArray[np.float32]) -> None:
        batches[int(ids[0])] = to_numpy(features).copy()  # the backend's buffer may be pinned

    with case.open(settings) as (slide, grid, patch_size):
        job = Job(grid, patch_size, settings, keep, Stopwatch())
        with lender.lend(job.cancelled.set) as backend:
            found = pipeline.survey(slide, backend, job, orientations=orientations)
    # In an order that no race between threads changes.
    rows = np.concatenate([batches[first] for first in sorted(batches)] or [np.empty((0, 0), "f4")])
    overview = np.empty(0) if found.overview is None else found.overview.round()
    return Description(
        features=rows.reshape(len(rows) // max(1, orientations), orientations, rows.shape[1]),
        foreground=found.foreground,
        valid=found.valid,
        texture=found.texture,
        overview=overview.astype(np.uint8),
        heat=np.ones((1, 1), np.float32) if found.heat is None else found.heat,
        contrast=math.inf if found.contrast is None else found.contrast,
        has_unwritten_space=slide.has_unwritten_space,
        device=str(backend.plan.device),
        engine=backend.plan.engine,
        precision=backend.plan.precision,
    )


def _naming(case: Case, error: Exception) -> Exception:
    """A lost worker or a lack of memory does not say which image it came of."""
    if isinstance(error, DeviceError):
        error.args = (f"{case.source}: {error}",)
    return error


class _Budget:
    """Refuses a cohort too large for memory as soon as a tenth of it shows that."""

    def __init__(self, cases: Sequence[Case]) -> None:
        self._pixels = sum(case.height * case.width for case in cases)
        self._seen = self._bytes = 0

    def admit(self, case: Case, description: Description) -> Description:
        self._seen += case.height * case.width
        self._bytes += description.features.nbytes
        needed = _COPIES * self._bytes * self._pixels / self._seen
        if needed > (memory := psutil.virtual_memory().total) and self._is_sure(memory):
            raise InputError(
                f"training on this cohort needs about {needed / 1e9:.0f} GB of memory, and "
                f"this machine has {memory / 1e9:.0f}; use fewer slides or a larger machine"
            )
        return description

    def _is_sure(self, memory: int) -> bool:
        return 10 * self._seen >= self._pixels or _COPIES * self._bytes > memory


@dataclass(frozen=True)
class Extraction:
    settings: Settings
    features: Weights
    importance: Weights | None
    compute: Compute

    def keys(self, cases: Sequence[Case]) -> list[str]:
        """Each differs wherever two descriptions' features could."""
        asked, settings = self.compute, self.settings
        where = ["cluster", str(asked.device), asked.engine, asked.precision]
        if asked.scheduler is None:
            plan = choose(asked.device, asked.engine, asked.precision)
            where = [plan.device.type, plan.engine, plan.precision]
        shared = key_of(
            [field.name for field in dataclasses.fields(Description)],
            (self.features.name, self.features.sha256),
            (settings.patch_size, settings.white_level),
            (settings.foreground_threshold, settings.min_foreground),
            where,
            versions(),
        )
        return [
            key_of(
                shared, case.sha256, repr(case.channels), case.lay_grid(settings)[1], case.ready_cut
            )
            for case in cases
        ]

    def run(
        self, cases: Sequence[Case], keys: Sequence[str], cache: ArrayCache, progress: bool | None
    ) -> list[Description]:
        """No network is built unless the cache lacks an image's features, or its map."""
        found, wanted, budget = {}, {}, _Budget(cases)
        explainer = self.importance.sha256 if self.importance else ""
        for case, key in zip(cases, keys, strict=True):
            if not (kept := cache.get(key)):
                wanted[Request(case, ORIENTATIONS)] = key
                continue
            found[key] = budget.admit(case, Description.of_arrays(kept))
            if explainer and found[key].importance_sha256 != explainer:
                wanted[Request(case, 0)] = key
        if wanted:
            with (
                bar(None, "features", progress, total=len(wanted), unit="image") as done,
                contextlib.closing(self._describe(list(wanted))) as described,
            ):
                for request, outcome in described:
                    if isinstance(outcome, Exception):
                        raise _naming(request.case, outcome)
                    key, new = wanted[request], replace(outcome, importance_sha256=explainer)
                    found[key] = new.with_features_of(found.get(key, new))
                    cache.put(key, vars(found[key]))
                    if request.orientations:
                        budget.admit(request.case, new)
                    done.update()
            cache.trim(keep=keys)
        return [found[key] for key in keys]

    def _describe(
        self, requests: list[Request]
    ) -> Generator[tuple[Request, Description | Exception], None, None]:
        if (address := self.compute.scheduler) is not None:
            from fastmargin.duv.cluster import map_on_cluster

            work = functools.partial(describe, self.settings)
            files = [request.case.source for request in requests]
            yield from map_on_cluster(address, self._open, work, requests, files=files)
            return
        with contextlib.closing(self._open(None)) as lender:  # which stops the slides in flight
            work = functools.partial(describe, self.settings, lender)
            in_flight = many.default_in_flight(thread_count(self.compute.threads))
            outcomes = many.in_order(work, requests, in_flight)
            with contextlib.closing(outcomes):
                yield from zip(requests, outcomes, strict=True)

    def _open(self, default_threads: int | None) -> Lender:
        asked = self.compute
        plan = choose(asked.device, asked.engine, asked.precision)
        threads = default_threads if asked.threads is None else asked.threads
        return Lender(open_backend(plan, threads, self.features, self.importance))
