"""Labelled slides or ready-cut patches, checked as far as their headers and outlines allow."""

import contextlib
import dataclasses
import os
import statistics
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastmargin import ops
from fastmargin.duv.settings import Settings
from fastmargin.duv.study.case import Case
from fastmargin.errors import InputError
from fastmargin.io.annotations import read_outlines
from fastmargin.io.labels import BENIGN_OR_MALIGNANT, LabelledFile, read_labels
from fastmargin.io.problems import Problems
from fastmargin.io.slides import open_slide
from fastmargin.io.slides.channels import ChannelChoice
from fastmargin.learning.settings import from_keywords
from fastmargin.learning.splits import number_patients

CLASSES = ("benign", "malignant")
UNLABELLED = -1
_SMALLEST_PATCH = 32


@dataclass(frozen=True, eq=False)
class Cohort:
    """Each sequence has an entry for each image."""

    source: Path
    settings: Settings
    files: list[LabelledFile] = field(repr=False)
    cases: list[Case] = field(repr=False)
    labels: NDArray[np.str_] = field(repr=False)
    patients: NDArray[np.int64] = field(repr=False)  # where unknown, copies of an image share one
    # rows × cols: 1 for malignant, 0 for benign, or UNLABELLED
    cell_labels: list[NDArray[np.int8]] = field(repr=False)

    @property
    def ready_cut(self) -> bool:
        return self.cases[0].ready_cut

    @property
    def has_patients(self) -> bool:
        return self.files[0].patient is not None


def read_cohort(
    source: str | os.PathLike[str], given: Mapping[str, Any], channels: ChannelChoice | None
) -> Cohort:
    """`given` holds the settings that the user chose; the images decide some of the others."""
    (settings,) = from_keywords(given, Settings)
    files = read_labels(source, BENIGN_OR_MALIGNANT, label_from=("outlines",))
    cases = []
    with Problems() as problems:
        for file in files:
            with problems.noted(), _at(file), open_slide(file.path, channels=channels) as slide:
                cases.append(Case.of(slide, file.sha256, channels))
    settings, cases = _fitted(settings, cases, "patch_size" in given)

    labelled = []
    with Problems() as problems:
        for file, case in zip(files, cases, strict=True):
            with problems.noted():
                with _at(file):
                    grid, _ = case.lay_grid(settings)
                labelled.append(_label(file, grid, settings.min_overlap))
    labels = np.array([label for label, _ in labelled])
    if missing := [label for label in CLASSES if label not in labels]:
        raise InputError(f"{source}: no row is labelled {missing[0]}")
    patients = number_patients([file.group for file in files])
    cells = [cells for _, cells in labelled]
    return Cohort(Path(source), settings, files, cases, labels, patients, cells)


@contextlib.contextmanager
def _at(file: LabelledFile) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise file.row.error(str(error)) from error


def _fitted(
    settings: Settings, cases: list[Case], patch_size_is_given: bool
) -> tuple[Settings, list[Case]]:
    """Images that are each one nearly square cell are ready-cut patches."""
    sides = [sorted((case.height, case.width)) for case in cases]
    scale = 1.0
    if all(
        short >= _SMALLEST_PATCH and long <= 1.1 * short and long < 1.5 * settings.patch_size
        for short, long in sides
    ):
        cases = [dataclasses.replace(case, ready_cut=True) for case in cases]
        # Patches cut from a slide are all of one size. Others have been resized since.
        if len(found := set(np.ravel(sides).tolist())) == 1 and not patch_size_is_given:
            settings = dataclasses.replace(settings, patch_size=found.pop())
        scale = float(np.median(sides)) / settings.patch_size
    stated = [case.pixel_size_um for case in cases if case.pixel_size_um]
    if stated and settings.pixel_size_um is None:
        typical_um = statistics.median_low(stated) * scale
        settings = dataclasses.replace(settings, pixel_size_um=typical_um)
    return settings, cases


def _label(file: LabelledFile, grid: ops.Grid, min_overlap: float) -> tuple[str, NDArray[np.int8]]:
    """The slide's label, and its cells'."""
    if not file.row.cells["outlines"]:
        return file.label, np.full(grid.shape, CLASSES.index(file.label), np.int8)
    path = file.row.path("outlines")
    with _at(file):
        outlines = read_outlines(path, BENIGN_OR_MALIGNANT, grid.size, default="malignant")
    label = CLASSES["malignant" in outlines.classes]
    if file.label and file.label != label:
        drawn = "a tumour" if label == "malignant" else "no tumour"
        raise file.row.error(
            f"the slide is labelled {file.label}, but {path.name} outlines {drawn}"
        )

    cover = outlines.cover(grid.boxes(*np.indices(grid.shape).reshape(2, -1)))
    # Someone who outlines benign tissue too has said nothing of the rest.
    healthy = cover["benign"] >= min_overlap if "benign" in outlines.classes else True
    is_class = [cover["malignant"] >= min_overlap, (cover["malignant"] == 0) & healthy]
    return label, np.select(is_class, [1, 0], UNLABELLED).astype(np.int8).reshape(grid.shape)
