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
from fastmargin.networks.backbones import INPUT_SIDE

CLASSES = ("benign", "malignant")
UNLABELLED = -1
_SMALLEST_PATCH = 32
# Were such a column passed over, healthy tissue would be taught as malignant.
_OUTLINE_COLUMNS = tuple(
    f"{prefix}{name}{suffix}"
    for prefix in ("", "tumor_", "tumour_")
    for name in ("outline", "annotation", "mask", "roi", "geojson")
    for suffix in ("", "s", "_file", "_path")
)


@dataclass(frozen=True, eq=False)
class Cohort:
    """Each sequence has an entry for each image."""

    source: Path
    settings: Settings
    files: list[LabelledFile] = field(repr=False)
    cases: list[Case] = field(repr=False)
    labels: NDArray[np.str_] = field(repr=False)
    patients: NDArray[np.int64] = field(repr=False)  # where unknown, each image has its own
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
    listed = read_labels(
        source, BENIGN_OR_MALIGNANT, optional=("pixel_size_um",), label_from=_OUTLINE_COLUMNS
    )
    firsts: dict[str, Case] = {}
    with Problems() as problems:
        for file in listed:  # opened before it is hashed: a vast file may be no image
            with problems.noted():
                size = file.row.number("pixel_size_um") if file.row.cells["pixel_size_um"] else None
                with (
                    _at(file),
                    open_slide(file.path, channels=channels, pixel_size_um=size) as slide,
                ):
                    firsts.setdefault(file.sha256, Case.of(slide, file.sha256, channels))
    files = _each_once(listed)
    settings, cases = _fitted(settings, list(firsts.values()), "patch_size" in given)

    labelled = []
    with Problems() as problems:
        for file, case in zip(files, cases, strict=True):
            with problems.noted():
                with _at(file):
                    grid, _ = case.lay_grid(settings)
                labelled.append(_label(file, grid, settings.min_overlap))
    labels = np.array([label for label, _ in labelled])
    cells = [cells for _, cells in labelled]
    for code, name in enumerate(CLASSES):
        if not any(code in each for each in cells):
            raise InputError(f"{source}: no label or outline makes a patch {name}")
    patients = number_patients([file.group for file in files])
    return Cohort(Path(source), settings, files, cases, labels, patients, cells)


def _each_once(files: list[LabelledFile]) -> list[LabelledFile]:
    """An image that is listed again would count twice, and narrow every interval."""
    firsts: dict[str, LabelledFile] = {}
    for file in files:
        first = firsts.setdefault(file.sha256, file)
        if any(file.row.cells[name] != first.row.cells[name] for name in _OUTLINE_COLUMNS):
            raise file.row.error(f"the same image has other outlines at {first.row.place}")
    return list(firsts.values())


def outline_column(file: LabelledFile) -> str | None:
    filled = [name for name in _OUTLINE_COLUMNS if file.row.cells[name]]
    if len(filled) > 1:
        raise file.row.error(f"the outlines could be in {' or '.join(filled)}; keep one column")
    return filled[0] if filled else None


@contextlib.contextmanager
def _at(file: LabelledFile) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise file.row.error(str(error)) from error


def _fitted(
    settings: Settings, cases: list[Case], patch_size_is_given: bool
) -> tuple[Settings, list[Case]]:
    """Images that are each one cell, and mostly square, are ready-cut patches."""
    sides = np.sort([(case.height, case.width) for case in cases])
    short, long = statistics.mode(map(tuple, sides.tolist()))
    is_small = sides.min() >= _SMALLEST_PATCH and sides.max() < 1.5 * settings.patch_size
    scale = 1.0
    if is_small and np.median(sides[:, 1] / sides[:, 0]) <= 1.1:
        cases = [dataclasses.replace(case, ready_cut=True) for case in cases]
        # Patches smaller than the network's input, and of uneven size, have been shrunk.
        is_native = short == long and (short >= INPUT_SIDE or (sides == short).all())
        if is_native and not patch_size_is_given:
            settings = dataclasses.replace(settings, patch_size=short)
        scale = float(np.median(sides)) / settings.patch_size
    stated = [case.pixel_size_um for case in cases if case.pixel_size_um]
    if stated and settings.pixel_size_um is None:
        typical_um = statistics.median_low(stated) * scale
        settings = dataclasses.replace(settings, pixel_size_um=typical_um)
    return settings, cases


def _label(file: LabelledFile, grid: ops.Grid, min_overlap: float) -> tuple[str, NDArray[np.int8]]:
    """The slide's label, and its cells'."""
    if (column := outline_column(file)) is None:
        return file.label, np.full(grid.shape, CLASSES.index(file.label), np.int8)
    path = file.row.path(column)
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
