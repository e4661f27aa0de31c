"""A table of cases, prepared once and kept."""

import hashlib
import os
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeAlias

from fastmargin.dce import preparing
from fastmargin.dce.case import Case
from fastmargin.dce.prepared import Prepared
from fastmargin.dce.settings import Preparation
from fastmargin.errors import InputError
from fastmargin.io.cache import ArrayCache, cache_home, key_of
from fastmargin.io.failures import naming_the_file
from fastmargin.io.labels import LabelledFile, read_labels
from fastmargin.io.problems import Problems
from fastmargin.io.spellings import Spellings
from fastmargin.io.tables import Row
from fastmargin.learning.progress import bar
from fastmargin.learning.provenance import is_synthetic
from fastmargin.learning.settings import from_keywords

Cache: TypeAlias = bool | str | os.PathLike[str]

_LABELS = {
    **dict.fromkeys(("pure", "pure dcis", "0"), "pure"),
    **dict.fromkeys(("upgraded", "upgraded dcis", "1"), "upgraded"),
}
_SIDES = Spellings({"left": "left", "l": "left", "right": "right", "r": "right"})
_SPLITS = Spellings(
    {
        **dict.fromkeys(("train", "training"), "train"),
        **dict.fromkeys(("validation", "val"), "validation"),
        **dict.fromkeys(("test", "testing"), "test"),
    }
)
_COLUMNS = ("mask", "segment", "side", "centre_slice", "centre_mm", "series", "split", "synthetic")


@dataclass(frozen=True)
class Entry:
    file: LabelledFile
    case: Case
    split: str | None
    synthetic: bool

    @property
    def name(self) -> str:
        return self.file.row.cells["file"]


def read_cases(table: str | os.PathLike[str], *, for_training: bool = False) -> list[Entry]:
    """For training, every row needs its label and its mask."""
    if Path(table).is_dir():
        raise InputError(f"{table}: expected a table with the columns file, label and mask")
    entries = []
    with Problems() as problems:
        for file in read_labels(table, _LABELS, optional=_COLUMNS, labelled=for_training):
            with problems.noted():
                entries.append(_entry(file, for_training))
    return entries


def prepare(
    table: str | os.PathLike[str],
    *,
    cache: Cache = True,
    threads: int | None = None,
    progress: bool | None = None,
    **options: Any,
) -> list[Prepared]:
    """Check and prepare each row of a table. `train` and `evaluate` then find them in the cache.

    Args:
        cache: A folder, True for the user's cache, or False to keep nothing.
        options: Any field of `Preparation`.
    """
    (preparation,) = from_keywords(options, Preparation)
    return prepare_all(read_cases(table), preparation, cache, threads, progress)


def prepare_all(
    entries: list[Entry], how: Preparation, cache: Cache, threads: int | None, progress: bool | None
) -> list[Prepared]:
    """One `InputError` lists every case that fails. The others stay in the cache."""
    kept = ArrayCache(cache_home() / "dce" if cache is True else Path(cache) if cache else None)
    cases = []
    with Problems() as problems:
        for entry in bar(entries, "preparing", progress, unit="study"):
            try:
                key = _key(entry, how) if cache else ""
                if arrays := kept.get(key):
                    cases.append(Prepared.from_arrays(arrays))
                else:
                    cases.append(preparing.prepare_case(entry.case, how, threads))
                    kept.put(key, cases[-1].to_arrays())
            except InputError as error:
                problems.add(entry.file.row.error(str(error)))
        kept.trim()
    return cases


def _key(entry: Entry, how: Preparation) -> str:
    case, mask = entry.case, None
    if case.mask is not None:
        with naming_the_file(case.mask), Path(case.mask).open("rb") as file:
            mask = hashlib.file_digest(file, "sha256").hexdigest()
    names = [os.fsencode(part.name) for part in entry.file.parts]  # they may order the phases
    where = case.segment, case.side, case.centre_slice, case.centre_mm, case.series
    return key_of("dce", preparing.VERSION, how, entry.file.sha256, names, mask, where)


def _entry(file: LabelledFile, needs_mask: bool) -> Entry:
    row, cells = file.row, file.row.cells
    mask = row.path("mask") if cells["mask"] or needs_mask else None
    side, split = _one_of(row, "side", _SIDES), _one_of(row, "split", _SPLITS)
    number, height = (row.number(k) if cells[k] else None for k in ("centre_slice", "centre_mm"))
    if number is not None and not number.is_integer():
        raise row.error(f"centre_slice must be a whole number, not {number:g}")
    if not re.fullmatch(r"[\d\s,;]*", cells["series"]):
        raise row.error(f"series must be numbers such as 5 6 7 8, not {cells['series']!r}")
    series = [int(each) for each in re.findall(r"\d+", cells["series"])]
    centre = None if number is None else int(number)
    try:
        case = Case(file.path, mask, cells["segment"] or None, side, centre, height, series)
    except InputError as error:
        raise row.error(str(error)) from error
    return Entry(file, case, split, is_synthetic(row))


def _one_of(row: Row, column: str, known: Spellings) -> str | None:
    found = known.get(row.cells[column])
    if row.cells[column] and found is None:
        raise row.error(f"the {column} {row.cells[column]!r} is none of {known.listed}")
    return found
