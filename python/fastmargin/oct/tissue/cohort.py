"""A table of volumes and their outlines, made into labelled sub-images."""

import contextlib
import dataclasses
import os
import statistics
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastmargin.errors import InputError
from fastmargin.io.annotations import Outlines
from fastmargin.io.labels import LabelledFile, read_labels
from fastmargin.io.problems import Problems
from fastmargin.io.volumes import volume_files
from fastmargin.learning.progress import bar
from fastmargin.learning.provenance import is_synthetic
from fastmargin.oct.tissue import labelling, sub_images
from fastmargin.oct.tissue.reading import Reading, open_scan
from fastmargin.oct.tissue.scanner import Scanner
from fastmargin.oct.tissue.settings import CLASSES, Settings


@dataclass(frozen=True)
class Specimen:
    file: str  # as the table has it
    patient: str
    counts: dict[str, int]  # of its sub-images that are used, by class
    indeterminate: dict[str, int]  # of a class, but with too little tissue or too few valid fits
    background: int
    unlabelled: int


@dataclass(frozen=True, eq=False)
class Examples:
    """The sub-images that have a class and can be classified."""

    pixels: NDArray[np.float16]  # as in SubImages
    label: NDArray[np.int64]  # in CLASSES
    specimen: NDArray[np.int64]
    position: NDArray[np.int64]  # row and column in the specimen's grid
    specimens: tuple[Specimen, ...]
    scanner: Scanner
    synthetic: bool

    @property
    def patient(self) -> NDArray[np.str_]:
        return np.array([each.patient for each in self.specimens])[self.specimen]


@dataclass(frozen=True)
class _Entry:
    file: LabelledFile
    grid: sub_images.Grid
    outlines: Outlines
    reading: Reading
    scanner: Scanner


class Cohort:
    """Checked when made, as far as headers and outlines allow. `examples` is the long work."""

    def __init__(self, table: str | os.PathLike[str], settings: Settings, reading: Reading) -> None:
        self._table, self._settings, self._reading = table, settings, reading
        if Path(table).is_dir():
            raise InputError(f"{table}: a folder, where a table of volumes and outlines is needed")
        columns = ("outlines", "calibration", "synthetic")
        files = read_labels(
            table, labelling.SPELLINGS, optional=columns, labelled=False, parts=volume_files
        )
        if files[0].patient is None:
            raise InputError(f"{table}: it needs a column 'patient', which splits keep together")
        self.patients = {file.patient for file in files}

        self._entries: list[_Entry] = []
        with Problems() as problems:
            for file in files:
                with problems.noted():
                    self._entries.append(self._entry(file))
        self._scanner = _typical([entry.scanner for entry in self._entries])
        with Problems() as problems:
            for entry in self._entries:
                with problems.noted(), _in_row(entry.file):
                    entry.scanner.require_like(self._scanner, settings, "the other volumes")
        drawn = {label for entry in self._entries for label in entry.outlines.classes}
        if missing := [label for label in CLASSES if label not in drawn]:
            raise InputError(f"{table}: no outline is of the class {' or '.join(missing)}")

    def examples(
        self, depths_um: tuple[float, ...], threads: int | None, progress: bool | None
    ) -> Examples:
        with bar(self._entries, "en face", progress, unit="volume") as entries:
            found = [self._cut(entry, depths_um, threads) for entry in entries]
        pixels, labels, positions, specimens = zip(*found, strict=True)
        label = np.concatenate(labels)
        for name, count in count_classes(label).items():
            if count < 2:
                raise InputError(
                    f"{self._table}: {count} usable sub-images are mostly {name}, too few to learn "
                    "from. Outlines must be in the pixels of the en face image, one an A-scan"
                )
        return Examples(
            pixels=np.concatenate(pixels),
            label=label,
            specimen=np.repeat(np.arange(len(labels)), [len(each) for each in labels]),
            position=np.concatenate(positions),
            specimens=specimens,
            scanner=self._scanner,
            synthetic=any(is_synthetic(entry.file.row) for entry in self._entries),
        )

    def _entry(self, file: LabelledFile) -> _Entry:
        outlines, reading = file.row.path("outlines"), self._reading
        if file.row.cells["calibration"]:
            reading = dataclasses.replace(reading, calibration=file.row.path("calibration"))
        with _in_row(file), open_scan(file.path, reading, self._settings) as scan:
            drawn = labelling.open_outlines(outlines, scan.grid)
            return _Entry(file, scan.grid, drawn, reading, scan.scanner)

    def _cut(
        self, entry: _Entry, depths_um: tuple[float, ...], threads: int | None
    ) -> tuple[NDArray[np.float16], NDArray[np.int64], NDArray[np.int64], Specimen]:
        settings, file, grid = self._settings, entry.file, entry.grid
        with _in_row(file), open_scan(file.path, entry.reading, settings) as scan:
            view = scan.view(depths_um, threads, progress=False)
            if not (view.surface >= 0).any():
                raise InputError("no tissue was found; check the volume's scale and axes")
        cut = sub_images.cut(
            view, grid, sub_images.stored_px(self._scanner.voxel_um, settings), settings
        )
        label = labelling.largest_class(entry.outlines, grid, view.surface >= 0)
        used = (label < len(CLASSES)) & (cut.obstacle == "")
        specimen = Specimen(
            file=file.row.cells["file"],
            patient=str(file.patient),
            counts=count_classes(label[used]),
            indeterminate=count_classes(label[~used]),
            background=int((label == labelling.BACKGROUND).sum()),
            unlabelled=int((label == labelling.UNLABELLED).sum()),
        )
        return cut.pixels[used], label[used], np.argwhere(used.reshape(grid.counts)), specimen


def count_classes(labels: NDArray[Any]) -> dict[str, int]:
    return {name: int((labels == k).sum()) for k, name in enumerate(CLASSES)}


def _typical(scanners: list[Scanner]) -> Scanner:
    y, x, z = map(statistics.median_low, zip(*(each.voxel_um for each in scanners), strict=True))
    calibrated = max(each.calibrated for each in scanners)
    return Scanner((y, x, z), calibrated, max(each.has_noise_floor for each in scanners))


@contextlib.contextmanager
def _in_row(file: LabelledFile) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise file.row.error(str(error)) from error
