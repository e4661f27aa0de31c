"""One slide's classification: the patches' probabilities as they come, and then its result."""

import dataclasses
import logging
import threading
from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from fastmargin.duv import pipeline
from fastmargin.duv.appearance import Appearance
from fastmargin.duv.backends.base import Backend, Ids, Job
from fastmargin.duv.doubt import Predictor, doubtful_cells
from fastmargin.duv.patches import list_patches
from fastmargin.duv.result import Patches, Provenance, Result
from fastmargin.duv.sweep import Survey
from fastmargin.duv.timing import Stopwatch
from fastmargin.duv.verdict import Evidence, decide
from fastmargin.io.slides import Slide
from fastmargin.ops.arrays import Array

logger = logging.getLogger(__name__)


class Assessment:
    def __init__(
        self,
        slide: Slide,
        predictor: Predictor,
        appearance: Appearance,
        made: Provenance,
        watch: Stopwatch,
    ) -> None:
        grid, patch_size = pipeline.lay_grid(slide, made.settings)
        loose = threading.Event()
        self._answers = _Answers(grid.shape, lambda rows: predictor(rows, loose.is_set()), watch)
        self._exact = _Answers(grid.shape, lambda rows: predictor.trees(rows)[:, None], Stopwatch())
        self.job = Job(
            grid,
            patch_size,
            made.settings,
            self._answers.predict,
            watch,
            sink_takes_tensors=made.trees_device != "cpu",
            loosely_decoded=None if made.precision == "fp32" else loose,
        )
        self._slide, self._appearance = slide, appearance
        self._provenance = made.of_slide(slide)

    def patches_so_far(self, revision: NDArray[np.int64]) -> Patches:
        probability, _, _ = self._answers.of(revision)
        unknown = np.full_like(probability, np.nan)
        answered = ~np.isnan(probability)
        return list_patches(
            self.job.grid, answered, probability, unknown, unknown > 0, self.job.settings
        )

    def recheck_ahead(self, revision: NDArray[np.int64], backend: Backend) -> bool:
        """Do a little of what a close call would need at the end. False if there was none to do."""
        _, low, high = self._answers.of(revision)
        threshold = self.job.settings.patch_threshold
        cells = (low <= threshold) & (high > threshold) & np.isnan(self._exact.of(revision)[0])
        cells.flat[np.flatnonzero(cells)[backend.threads :]] = False
        self._recheck(cells, revision, backend)
        return bool(cells.any())

    def result(self, found: Survey, backend: Backend) -> Result:
        assert found.heat is not None
        assert found.contrast is not None
        watch = self.job.watch
        with watch.stage("fusion"):
            probability, low, high = self._answers.of(found.revision)
            evidence = Evidence(
                grid=self.job.grid,
                patch_size=self.job.patch_size,
                pixel_size_um=self._slide.pixel_size_um,
                foreground=found.foreground,
                valid=found.valid,
                probability=probability,
                heat=found.heat,
                contrast=found.contrast,
                likeness=self._appearance.compare(found.texture),
                has_unwritten_space=self._slide.has_unwritten_space,
            )
            doubtful = doubtful_cells(evidence, low, high, self._provenance)
        if doubtful.any():
            self._recheck(doubtful, found.revision, backend)
            # A cell with no second answer becomes NaN, which is an error.
            probability[doubtful] = self._exact.of(found.revision)[0, doubtful]
        with watch.stage("fusion"):
            result = decide(evidence, self._provenance)
        timings = watch.timings()
        logger.debug(
            "%s, from %d patches in %.3f s", result.label, len(result.patches), timings.total_s
        )
        return dataclasses.replace(result, timings=timings, rechecked=int(doubtful.sum()))

    def _recheck(
        self, cells: NDArray[np.bool_], revision: NDArray[np.int64], backend: Backend
    ) -> None:
        def keep(ids: Ids, features: NDArray[np.float32]) -> None:
            self._exact.predict(revision.flat[ids] * revision.size + ids, features)

        if (cells := cells & np.isnan(self._exact.of(revision)[0])).any():
            with self.job.watch.stage("recheck"):
                job = dataclasses.replace(self.job, sink=keep, watch=Stopwatch())
                pipeline.embed_exactly(self._slide, backend, job, cells)


class _Answers:
    """Each cell's probability at its latest revision, in whatever order the batches finish."""

    def __init__(
        self,
        shape: tuple[int, int],
        predictor: Callable[[Array], NDArray[np.float32]],
        watch: Stopwatch,
    ) -> None:
        self._predictor, self._watch = predictor, watch
        self._answers = np.full((3, *shape), np.nan, np.float32)
        self._revision = np.full(shape, -1)
        self._lock = threading.Lock()

    def predict(self, ids: Ids, features: NDArray[np.float32]) -> None:
        with self._watch.stage("trees"):
            answers = self._predictor(features)
        revision, cell = np.divmod(ids, self._revision.size)
        with self._lock:
            latest = self._revision.reshape(-1)
            np.maximum.at(latest, cell, revision)
            current = revision == latest[cell]
            self._answers.reshape(3, -1)[:, cell[current]] = answers[current].T

    def of(self, revision: NDArray[np.int64]) -> NDArray[np.float32]:
        """Maps of the probability and its two bounds; NaN where that revision has no answer."""
        with self._lock:
            return np.where(self._revision == revision, self._answers, np.float32(np.nan))
