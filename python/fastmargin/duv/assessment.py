"""One slide's classification: the patches' probabilities as they come, and then its result."""

import dataclasses
import logging
import threading

import numpy as np
from numpy.typing import NDArray

from fastmargin import ops
from fastmargin.duv import pipeline
from fastmargin.duv.backends.base import Ids, Job
from fastmargin.duv.patches import list_patches
from fastmargin.duv.result import Patches, Provenance, Result
from fastmargin.duv.sweep import Survey
from fastmargin.duv.timing import Stopwatch
from fastmargin.duv.verdict import Evidence, decide
from fastmargin.io.slides import Slide
from fastmargin.learning.trees import Trees

logger = logging.getLogger(__name__)


class Assessment:
    def __init__(self, slide: Slide, trees: Trees, made: Provenance, watch: Stopwatch) -> None:
        grid, patch_size = pipeline.lay_grid(slide, made.settings)
        self._answers = _Answers(grid.shape, trees, watch)
        self.job = Job(grid, patch_size, made.settings, self._answers.predict, watch)
        self._slide = slide
        self._provenance = dataclasses.replace(
            made,
            source=slide.source,
            source_version=slide.source_version,
            channels=slide.channels,
            channel_order=slide.channel_order,
            isa=ops.active_isa(),
        )

    def patches_so_far(self, revision: NDArray[np.int64]) -> Patches:
        probability = self._answers.of(revision)
        unknown = np.full_like(probability, np.nan)
        answered = ~np.isnan(probability)
        return list_patches(
            self.job.grid, answered, probability, unknown, unknown > 0, self.job.settings
        )

    def result(self, found: Survey) -> Result:
        assert found.heat is not None
        assert found.contrast is not None
        with self.job.watch.stage("fusion"):
            evidence = Evidence(
                grid=self.job.grid,
                patch_size=self.job.patch_size,
                pixel_size_um=self._slide.pixel_size_um,
                foreground=found.foreground,
                valid=found.valid,
                probability=self._answers.of(found.revision),
                heat=found.heat,
                contrast=found.contrast,
                has_unwritten_space=self._slide.has_unwritten_space,
            )
            result = decide(evidence, self._provenance)
        timings = self.job.watch.timings()
        logger.debug(
            "%s, from %d patches in %.3f s", result.label, len(result.patches), timings.total_s
        )
        return dataclasses.replace(result, timings=timings)


class _Answers:
    """Each cell's probability at its latest revision, in whatever order the batches finish."""

    def __init__(self, shape: tuple[int, int], trees: Trees, watch: Stopwatch) -> None:
        self._trees, self._watch = trees, watch
        self._probability = np.full(shape, np.nan, np.float32)
        self._revision = np.full(shape, -1)
        self._lock = threading.Lock()

    def predict(self, ids: Ids, features: NDArray[np.float32]) -> None:
        with self._watch.stage("trees"):
            probability = self._trees(features)
        revision, cell = np.divmod(ids, self._revision.size)
        with self._lock:
            latest = self._revision.reshape(-1)
            np.maximum.at(latest, cell, revision)
            current = revision == latest[cell]
            self._probability.flat[cell[current]] = probability[current]

    def of(self, revision: NDArray[np.int64]) -> NDArray[np.float32]:
        """NaN where that revision of a cell has no answer."""
        with self._lock:
            return np.where(self._revision == revision, self._probability, np.float32(np.nan))
