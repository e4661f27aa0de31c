"""A described cohort, and what any part of it would teach a model. Cases are named by index."""

import dataclasses
import functools
import logging
import os
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, TypeAlias, TypeVar

import numpy as np
import torch
from numpy.typing import NDArray

from fastmargin.duv.appearance import Appearance, Texture, strays
from fastmargin.duv.backends import calibrate
from fastmargin.duv.classifier import versions
from fastmargin.duv.result import Provenance, Result
from fastmargin.duv.settings import Settings
from fastmargin.duv.study.cohort import CLASSES, UNLABELLED, read_cohort
from fastmargin.duv.study.extraction import Compute, Description, Extraction
from fastmargin.duv.verdict import Evidence, decide
from fastmargin.engines.plan import choose
from fastmargin.engines.torch_state import thread_count
from fastmargin.errors import DeviceError, InputError
from fastmargin.io.cache import ArrayCache, cache_home, key_of
from fastmargin.io.slides.channels import ChannelChoice
from fastmargin.learning import trees
from fastmargin.learning.progress import bar
from fastmargin.learning.provenance import is_synthetic
from fastmargin.networks.backbones import feature_network, importance_network
from fastmargin.networks.weights import Weights

logger = logging.getLogger(__name__)

Cases: TypeAlias = NDArray[np.int64]
File: TypeAlias = str | os.PathLike[str]
T = TypeVar("T")

_SIDE_BY_SIDE_BYTES, _PART_BYTES = 2**30, 2**27


class Study:
    """Making one refuses whatever can be refused. The long work starts at `descriptions`.

    Args:
        table: A table of labelled slides or ready-cut patches, or a folder of class folders.
        gives_verdicts: Whether `results` will be asked for, which needs the importance maps.
        feature_weights, importance_weights: safetensors files to use in place of the published
            weights.
        channels: As for `open_slide`.
        synthetic: Marks all that comes of it as made from synthetic images, as the table's
            column of that name does.
        cache: Keep features and trees between runs: in the user's cache, this folder, or nowhere.
        scheduler: The address of a Dask scheduler, whose workers then run the networks.
        device, precision, engine, threads: As for `Classifier`.
        progress: Whether to show progress bars on standard error; by default, if it is a terminal.
        settings: Any field of `Settings`.
    """

    def __init__(
        self,
        table: File,
        gives_verdicts: bool = True,
        /,
        *,
        feature_weights: File | None = None,
        importance_weights: File | None = None,
        channels: ChannelChoice | None = None,
        synthetic: bool = False,
        cache: File | bool = True,
        scheduler: str | None = None,
        device: str | torch.device = "auto",
        precision: str = "auto",
        engine: str = "auto",
        threads: int | None = None,
        progress: bool | None = None,
        **settings: Any,
    ) -> None:
        if not isinstance(table, str | os.PathLike):
            raise InputError(f"the table must be a path, not {type(table).__name__}")
        # A cluster's devices are not this machine's.
        self.plan = choose(*(("auto",) * 3 if scheduler else (device, engine, precision)))
        self.trees_device = trees.trees_device(self.plan.device)
        self.is_calibrated = precision in ("int8", "fp8")
        if scheduler and self.is_calibrated:
            raise InputError(f"{precision} is calibrated on this machine, so it takes no scheduler")
        self.tries_tensorrt = engine == "tensorrt" or (engine == "auto" and precision != "fp32")
        self.threads, self.progress = thread_count(threads), progress
        self.given: Mapping[str, Any] = {k: v for k, v in settings.items() if v is not None}
        self.cohort = read_cohort(table, self.given, channels)
        self.synthetic = bool(synthetic) or any(is_synthetic(f.row) for f in self.cohort.files)

        names = self.cohort.settings
        self.importance = Weights.initial(names.importance_network, importance_weights)
        importance_network(self.importance)
        self.features = Weights.initial(names.feature_network, feature_weights)
        if self.is_calibrated:
            _require_8_bit_form(self.features, precision, self.threads)
        own = [(self.features, feature_weights), (self.importance, importance_weights)]
        self.own_weights = {weights.sha256: weights.data for weights, file in own if file}
        self.settings: Settings = dataclasses.replace(
            names, feature_network=self.features.name, importance_network=self.importance.name
        )

        folder = cache_home() / "features" if cache is True else Path(cache) if cache else None
        self.cache = ArrayCache(folder)
        # Trees learn from floating-point features, whatever will later feed them.
        floats = "auto" if self.is_calibrated else precision
        compute = Compute(device, engine, floats, threads, scheduler)
        importance = self.importance if gives_verdicts and not self.cohort.ready_cut else None
        self._extraction = Extraction(self.settings, self.features, importance, compute)
        self.keys = self._extraction.keys(self.cohort.cases)
        self._trees: dict[str, bytes] = {}
        self.everything = np.arange(len(self.keys))

    @functools.cached_property
    def descriptions(self) -> list[Description]:
        found = self._extraction.run(self.cohort.cases, self.keys, self.cache, self.progress)
        for file, label, cells, each in zip(
            self.cohort.files, self.cohort.labels, self.cohort.cell_labels, found, strict=True
        ):
            if not each.valid.any():
                logger.warning("%s has no valid patch, and adds nothing", file.path)
            elif label == "malignant" and not (cells[each.valid] == 1).any():
                logger.warning("%s: its outlines cover no patch enough to label it", file.path)
        return found

    @functools.cached_property
    def patch_labels(self) -> list[NDArray[np.int8]]:
        """Of each case's valid patches."""
        pairs = zip(self.cohort.cell_labels, self.descriptions, strict=True)
        return [cells[description.valid] for cells, description in pairs]

    def fit_trees(self, parts: Sequence[Cases]) -> list[bytes]:
        """For each part of the cohort, trees on every orientation of its labelled patches."""
        keys = [self._trees_key(cases) for cases in parts]
        for key in set(keys) - self._trees.keys():
            if kept := self.cache.get(key):
                self._trees[key] = kept["trees"].tobytes()
        if wanted := {
            k: cases for k, cases in zip(keys, parts, strict=True) if k not in self._trees
        }:
            size = sum(description.features.nbytes for description in self.descriptions)
            rounds = len(wanted) * trees.ROUNDS
            with bar(None, "trees", self.progress, total=rounds, unit="tree") as done:
                fits = [functools.partial(self._fit, *each, done.update) for each in wanted.items()]
                self.side_by_side(fits, size)
        return [self._trees[key] for key in keys]

    def side_by_side(self, fits: Sequence[Callable[[int], T]], bytes_each: int) -> list[T]:
        """Each is given its threads. Small fits share out poorly, so several run at once."""
        count = min(len(fits), self.threads, _SIDE_BY_SIDE_BYTES // max(1, bytes_each))
        if count < 2 or self.trees_device != "cpu":
            return [fit(self.threads) for fit in fits]
        pool = ThreadPoolExecutor(count)
        try:
            return list(pool.map(lambda fit: fit(self.threads // count), fits))
        finally:
            pool.shutdown(cancel_futures=True)

    def appearance(self, cases: Cases) -> Appearance:
        def looks(some: Cases) -> tuple[list[Texture], list[int]]:
            return [self.descriptions[k].texture for k in some], self.cohort.patients[some].tolist()

        odd = strays(*looks(cases))
        if len(cases) == len(self.keys) and not self.cohort.ready_cut:
            for case in cases[odd]:
                path = self.cohort.files[case].path
                logger.warning("%s is unlike the other slides; its like will be refused", path)
        return Appearance.of(*looks(np.delete(cases, odd)))

    def results(
        self,
        fitted: bytes,
        cases: Cases,
        settings: Settings,
        appearance: Appearance | None = None,
        described: Sequence[Description] | None = None,
    ) -> list[Result]:
        """What a model with these trees would say of these cases, as `described` or as cached."""
        predict, fingerprint, results = trees.Trees(fitted), key_of(fitted, settings), []
        for case, seen in zip(
            cases, described or [self.descriptions[k] for k in cases], strict=True
        ):
            probability = np.full(seen.valid.shape, np.nan, np.float32)
            if seen.valid.any():
                probability[seen.valid] = predict(np.ascontiguousarray(seen.features[:, 0]))
            image = self.cohort.cases[case]
            grid, patch_size = image.lay_grid(settings)
            evidence = Evidence(
                grid=grid,
                patch_size=patch_size,
                pixel_size_um=image.pixel_size_um,
                foreground=seen.foreground,
                valid=seen.valid,
                probability=probability,
                heat=seen.heat,
                contrast=seen.contrast,
                likeness=appearance.compare(seen.texture) if appearance else None,
                has_unwritten_space=seen.has_unwritten_space,
            )
            made = Provenance(
                source=image.source,
                model=fingerprint,
                synthetic=self.synthetic,
                settings=settings,
                feature_sha256=self.features.sha256,
                importance_sha256=self.importance.sha256,
                device=seen.device,
                engine=seen.engine,
                precision=seen.precision,
                threads=self.threads,
                versions=versions(),
            )
            results.append(decide(evidence, made))
        return results

    def _trees_key(self, cases: Cases) -> str:
        labels = [self.patch_labels[case] for case in cases]
        for code, name in enumerate(CLASSES):
            if not any(code in each for each in labels):
                among = "" if len(cases) == len(self.keys) else " among the patients of one fold"
                raise InputError(
                    f"{self.cohort.source}: no cell with enough tissue is labelled {name}{among}"
                )
        taught = [(self.keys[k], each.tobytes()) for k, each in zip(cases, labels, strict=True)]
        return key_of("trees", taught, self.trees_device)

    def _fit(self, key: str, cases: Cases, after_round: Callable[[], object], threads: int) -> None:
        cases = cases[[(self.patch_labels[case] != UNLABELLED).any() for case in cases]]
        ends = np.cumsum([self.descriptions[case].features.nbytes for case in cases])
        parts = np.split(cases, np.flatnonzero(np.diff(ends // _PART_BYTES)) + 1)
        self._trees[key] = trees.fit_in_parts(
            [functools.partial(self._examples, part) for part in parts],
            threads=threads,
            device=self.trees_device,
            after_round=after_round,
        )
        self.cache.put(key, {"trees": np.frombuffer(self._trees[key], np.uint8)})

    def _examples(self, cases: Cases) -> trees.Examples:
        pairs = [(self.descriptions[case].features, self.patch_labels[case]) for case in cases]
        rows = np.concatenate([features[labels != UNLABELLED] for features, labels in pairs])
        malignant = np.concatenate([labels[labels != UNLABELLED] == 1 for _, labels in pairs])
        return rows.reshape(-1, rows.shape[2]), malignant.repeat(rows.shape[1])


def _require_8_bit_form(features: Weights, precision: str, threads: int) -> None:
    side = feature_network(features).side
    if calibrate(features, np.zeros((1, side, side, 3), np.float32), threads) is None:
        raise DeviceError(f"{features.name} has no {precision} form; use precision auto")
