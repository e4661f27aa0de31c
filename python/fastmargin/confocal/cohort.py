"""A table of labelled sites."""

import dataclasses
import os
import re
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import TypeVar

from fastmargin.confocal import outlines
from fastmargin.confocal.image import check_geometry, field_grid
from fastmargin.confocal.measurement import Site, measure
from fastmargin.confocal.settings import FIELD_UM, Settings
from fastmargin.errors import InputError
from fastmargin.io.labels import BENIGN_OR_MALIGNANT, LabelledFile, read_labels
from fastmargin.io.problems import Problems
from fastmargin.io.slides import open_channel
from fastmargin.io.tables import Row
from fastmargin.learning.progress import bar
from fastmargin.learning.provenance import is_synthetic

MAX_SITES = 10_000
# Were such a column passed over, its sites would be measured in another way than the table says.
_MISNAMED = {
    "ducts": re.compile(r"duct|(ducts?_?)?(outlines?|annotations?|geojson)"),
    "duct_threshold": re.compile(r"(wall_?)?threshold"),
    "pixel_size_um": re.compile(r"(pixel|px)_?(size|um)|um_?per_?(pixel|px)|mpp"),
}

T = TypeVar("T")


@dataclass(frozen=True)
class Entry:
    """A row whose image has been opened, though not yet read."""

    file: LabelledFile
    pixel_size_um: float
    ducts: outlines.Ducts
    duct_threshold: int | None

    @property
    def is_malignant(self) -> bool:
        return self.file.label == "malignant"

    @property
    def synthetic(self) -> bool:
        return is_synthetic(self.file.row)

    @property
    def diagnosis(self) -> str:
        return self.file.row.cells["diagnosis"] or self.file.label


def read_entries(
    table: str | os.PathLike[str],
    ducts: str,
    channels: str | int | None,
    pixel_size_um: float | None,
) -> list[Entry]:
    """One error lists every row that cannot be used. A row's own cells override the arguments."""
    if ducts not in outlines.WORDS:
        raise InputError(
            f"for a table, ducts must be one of {', '.join(outlines.WORDS)}; name each site's "
            "outlines in its column 'ducts'"
        )
    optional = ("diagnosis", "ducts", "duct_threshold", "pixel_size_um", "synthetic")
    files = read_labels(table, BENIGN_OR_MALIGNANT, optional=optional)
    if len(files) > MAX_SITES:
        raise InputError(f"{table}: {len(files):,} sites is over the limit of {MAX_SITES:,}")
    _check_columns(table, files)
    entries = []
    seen: dict[str, Row] = {}
    with Problems() as problems:
        for file in files:
            with problems.noted():
                entries.append(_entry(file, ducts, channels, pixel_size_um))  # before it is hashed
                # A copy would be left in the training set when its twin is left out.
                if (first := seen.setdefault(file.sha256, file.row)) is not file.row:
                    raise file.row.error(f"the same image is listed already, at {first.place}")
    return entries


def measure_entries(
    entries: Sequence[Entry],
    settings: Settings,
    channels: str | int | None,
    white_level: int | None,
    threads: int,
    progress: bool | None,
) -> list[Site]:
    def site_of(entry: Entry) -> Site:
        return measure(
            entry.file.path,
            ducts=entry.ducts,
            duct_threshold=entry.duct_threshold,
            channels=channels,
            pixel_size_um=entry.pixel_size_um,
            white_level=white_level,
            threads=1,
            **dataclasses.asdict(settings),
        ).sites[0]

    with ThreadPoolExecutor(threads) as pool:
        return list(with_progress(pool.map(site_of, entries), len(entries), progress))


def with_progress(sites: Iterable[T], count: int, progress: bool | None) -> Iterable[T]:
    shown: Iterable[T] = bar(sites, "measuring", progress, total=count, unit="site")
    return shown


def _check_columns(table: object, files: Sequence[LabelledFile]) -> None:
    filled = {name for file in files for name, cell in file.row.cells.items() if cell}
    for name, pattern in _MISNAMED.items():
        if name not in filled and (near := sorted(filter(pattern.fullmatch, filled))):
            raise InputError(
                f"{table}: the column {near[0]!r} would not be read; name it {name!r}, or remove it"
            )


def _entry(
    file: LabelledFile, default: str, channels: str | int | None, pixel_size_um: float | None
) -> Entry:
    row = file.row
    if row.cells["pixel_size_um"]:
        pixel_size_um = row.number("pixel_size_um")
    threshold = row.number("duct_threshold") if row.cells["duct_threshold"] else None
    if threshold is not None and not threshold.is_integer():
        raise row.error(f"duct_threshold must be a whole grey level, not {threshold:g}")
    word = row.cells["ducts"].lower() or default
    ducts = word if word in outlines.WORDS else row.path("ducts")
    try:
        with open_channel(file.path, channels, pixel_size_um=pixel_size_um) as slide:
            size, pixel_um = (slide.height, slide.width), slide.pixel_size_um
        if pixel_um is None:
            raise InputError(
                "the file states no pixel size; give --pixel-size-um, or a column pixel_size_um"
            )
        check_geometry(file.path.name, size[0] * size[1], pixel_um)
        if field_grid(size, pixel_um).shape != (1, 1):
            raise InputError(
                f"a label is of one site, about {FIELD_UM:g} µm square, but this image is "
                f"{size[1] * pixel_um:,.0f} × {size[0] * pixel_um:,.0f} µm; crop the site from it"
            )
        outlines.given_outlines(ducts, size, pixel_um)
        level = outlines.checked_threshold(None if threshold is None else int(threshold))
    except InputError as error:
        raise row.error(str(error)) from error
    return Entry(file, pixel_um, ducts, level)
