"""From parameters to verdicts. Benign is given only where nothing speaks against it."""

import dataclasses
import os
import time
from collections import Counter
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import scipy

import fastmargin
from fastmargin.confocal._imaging import cv2
from fastmargin.confocal.image import Source, thread_count
from fastmargin.confocal.measurement import Measurement, Site, measure
from fastmargin.confocal.model import Model
from fastmargin.confocal.outlines import Ducts
from fastmargin.confocal.settings import Settings
from fastmargin.confocal.tree import Node
from fastmargin.io.plain import document
from fastmargin.learning.provenance import Timings

# With these, the parameters describe no tissue or have no scale, so they support neither label.
VOID = frozenset(("unknown_pixel_size", "blank", "false_nuclei"))
_COARSEST = 1.5  # times the model's pixel size


@dataclass(frozen=True)
class Verdict:
    label: str  # malignant, benign or indeterminate
    reason: str | None = None  # why it is indeterminate


@dataclass(frozen=True)
class Provenance:
    source: str | None
    model: str  # its fingerprint
    synthetic: bool
    settings: Settings
    threads: int
    versions: dict[str, str]


@dataclass(frozen=True, eq=False)
class Result(Verdict):
    """The image's verdict, and that of each of its sites."""

    _: dataclasses.KW_ONLY
    verdicts: tuple[Verdict, ...] = field(repr=False)
    measurement: Measurement = field(repr=False)
    model: Model = field(repr=False)
    provenance: Provenance = field(repr=False)
    timings: Timings = field(repr=False)

    def to_dict(self) -> dict[str, Any]:
        measured = self.measurement.to_dict()
        sites = zip(measured["sites"], self.verdicts, strict=True)
        model = dataclasses.asdict(self.model) | {"fingerprint": self.model.fingerprint}
        own = document(self, "label", "reason", "provenance", "timings", model=model)
        return own | measured | {"sites": [vars(verdict) | site for site, verdict in sites]}


def classify(
    image: Source,
    model: Model | str | os.PathLike[str] | None = None,
    *,
    ducts: Ducts = "auto",
    duct_threshold: int | None = None,
    channels: str | int | None = None,
    pixel_size_um: float | None = None,
    white_level: int | None = None,
    threads: int | None = None,
) -> Result:
    """Measure with the model's settings, as `measure` describes, and judge each site.

    Without a model, the published tree is used. It holds only for its paper's staining and optics.
    """
    started, model, threads = time.perf_counter(), Model.of(model), thread_count(threads)
    measurement = measure(
        image,
        ducts=ducts,
        duct_threshold=duct_threshold,
        channels=channels,
        pixel_size_um=pixel_size_um,
        white_level=white_level,
        threads=threads,
        **dataclasses.asdict(model.settings),
    )
    pixel_um = measurement.image.working_um
    verdicts = tuple(
        judge(site, pixel_um, model.tree, model.pixel_size_um) for site in measurement.sites
    )
    libraries = {"fastmargin": fastmargin, "numpy": np, "scipy": scipy, "opencv": cv2}
    versions = {name: library.__version__ for name, library in libraries.items()}
    source = measurement.image.source
    return Result(
        **vars(overall(verdicts)),
        verdicts=verdicts,
        measurement=measurement,
        model=model,
        provenance=Provenance(
            source, model.fingerprint, model.synthetic, model.settings, threads, versions
        ),
        timings=Timings(time.perf_counter() - started),
    )


def judge(site: Site, pixel_um: float, tree: Node, trained_pixel_um: float) -> Verdict:
    flaws = list(site.flaws)
    if pixel_um > _COARSEST * trained_pixel_um:
        flaws.append("coarse_pixels")
    label = tree.decide(site.values)
    if not flaws or (label == "malignant" and VOID.isdisjoint(flaws)):
        return Verdict(label)  # a parameter is missing only where there is a flaw
    return Verdict("indeterminate", flaws[0])


def overall(verdicts: tuple[Verdict, ...]) -> Verdict:
    """Malignant if any site is, and benign only if all are. The reason is the commonest."""
    if any(verdict.label == "malignant" for verdict in verdicts):
        return Verdict("malignant")
    doubts = Counter(verdict for verdict in verdicts if verdict.label != "benign")
    return doubts.most_common(1)[0][0] if doubts else Verdict("benign")
