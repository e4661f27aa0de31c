"""The one way in: every row is checked, and so are the rows against each other."""

import contextlib
import functools
import hashlib
import io
import os
import re
import zlib
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from fastmargin.errors import InputError
from fastmargin.io.labels.class_folders import read_class_folders
from fastmargin.io.paths import files_of
from fastmargin.io.problems import Problems
from fastmargin.io.spellings import Spellings, folded
from fastmargin.io.tables import Row, read_table

BENIGN_OR_MALIGNANT = {
    **dict.fromkeys(("benign", "normal", "0"), "benign"),
    **dict.fromkeys(("malignant", "tumor", "tumour", "1"), "malignant"),
}

# Were such a column passed over, one patient's images could fall on both sides of a split.
_PATIENT_COLUMN = re.compile(r"(patient|subject|case)s?_?(id|no|nr|number|name|code)?")
_NO_PATIENT = re.compile(r"|-+|\?+|n/?a|nan|null|none|unknown|#(n/a|[a-z/0]+[!?])")
_GLIMPSE_BYTES = 4096


@dataclass(frozen=True)
class LabelledFile:
    path: Path
    label: str  # "" only where the caller allows it
    patient: str | None  # spelt alike in all the patient's rows; None in all rows or in none
    row: Row
    parts: tuple[Path, ...]  # the files that hold the image

    @functools.cached_property
    def sha256(self) -> str:
        """Of the file, or of the digests of an image's several files."""
        digests = []
        for part in self.parts:
            with _opened(part, self.row) as content:
                digests.append(hashlib.file_digest(content, "sha256").hexdigest())
        joined = "".join(digests)
        return joined if len(digests) == 1 else hashlib.sha256(joined.encode()).hexdigest()

    @property
    def group(self) -> str:
        """What a split must keep together: the patient, or else the copies of this image."""
        return self.patient or self.sha256


def read_labels(
    source: str | os.PathLike[str],
    spellings: Mapping[str, str],
    *,
    optional: Collection[str] = (),
    label_from: Collection[str] = (),
    labelled: bool = True,
    parts: Callable[[Path], Sequence[Path]] = files_of,
) -> list[LabelledFile]:
    """Read a table's columns file, label and, if present, patient; or a folder of class folders.

    `spellings` maps each accepted label to its class, and every class must occur. A row may lack
    its label where it fills one of the columns `label_from`, or where `labelled` is false.
    `optional` columns are in every `row.cells`. `parts` lists the files that hold an image.
    One `InputError` lists all that is wrong.
    """
    known = Spellings(spellings)
    needs_labels = labelled and not label_from
    rows = _rows(Path(source), known, needs_labels, [*optional, *label_from])
    files = []
    with Problems() as problems:
        for row, patient in zip(rows, _patients(rows, problems), strict=True):
            label = None
            with problems.noted():
                label = _label(row, known, labelled and not _fills(row, label_from))
            with problems.noted():
                path = row.path("file")
                held = _parts(row, path, parts)
                if label is not None:
                    files.append(LabelledFile(path, label, patient, row, held))
        for conflict in _conflicts(files):
            problems.add(conflict)
        found = {known.get(row.cells["label"]) for row in rows}
        missing = [label for label in known.classes if label not in found]
        may_hold_more = None in found or any(_fills(row, label_from) for row in rows)
        if labelled and missing and not may_hold_more:
            problems.add(InputError(f"{source}: no row is labelled {' or '.join(missing)}"))
    return files


def _rows(source: Path, known: Spellings, needs_labels: bool, optional: list[str]) -> list[Row]:
    if source.is_dir():
        rows = read_class_folders(source, known)
        for row in rows:
            row.cells.update(dict.fromkeys(optional, "") | row.cells)
    else:
        required = ("file", "label") if needs_labels else ("file",)
        rows = read_table(source, required, ("label", "patient", *optional))
    if not rows:
        raise InputError(f"{source}: it lists no image")
    return rows


def _fills(row: Row, columns: Collection[str]) -> bool:
    return any(row.cells[column] for column in columns)


def _label(row: Row, known: Spellings, is_needed: bool) -> str:
    written = row.cells["label"]
    if not written and not is_needed:
        return ""
    if label := known.get(written):
        return label
    raise row.error(f"the label {written!r} is none of {known.listed}")


def _parts(row: Row, path: Path, parts: Callable[[Path], Sequence[Path]]) -> tuple[Path, ...]:
    try:
        held = tuple(parts(path))
    except InputError as error:
        raise row.error(str(error)) from error
    if not held:
        raise row.error(f"the folder {path} is empty")
    if others := [part for part in held if not part.is_file()]:
        raise row.error(f"{others[0]} is not a file")
    return held


def patient_column(rows: list[Row]) -> str:
    named = filter(_PATIENT_COLUMN.fullmatch, rows[0].cells)
    columns = [name for name in named if any(row.cells[name] for row in rows)]
    if len(columns) > 1 and "patient" not in columns:
        cause = f"the patient could be {' or '.join(columns)}; name that column 'patient'"
        raise InputError(f"{rows[0].table}: {cause}")
    return columns[0] if len(columns) == 1 else "patient"


def _patients(rows: list[Row], problems: Problems) -> list[str | None]:
    """Each row's patient, as first spelt."""
    column = patient_column(rows)
    keys = [folded(row.cells[column]) for row in rows]
    spelt: dict[str, str] = {}
    for row, key in zip(rows, keys, strict=True):
        if not _NO_PATIENT.fullmatch(key):
            spelt.setdefault(key, row.cells[column])
    for row, key in zip(rows, keys, strict=True):
        if spelt and key not in spelt:
            problems.add(row.error("the patient is not given, though other images have one"))
    return [spelt.get(key) for key in keys]


def _conflicts(files: list[LabelledFile]) -> Iterator[InputError]:
    candidates: dict[tuple[int, int], list[LabelledFile]] = {}
    for file in files:
        candidates.setdefault(_glimpse(file), []).append(file)
    for alike in candidates.values():
        if len({(file.label, file.patient) for file in alike}) == 1:
            continue
        seen: dict[str, LabelledFile] = {}
        for file in alike:
            first = seen.setdefault(file.sha256, file)
            where = f"{'in' if file.row.table.is_dir() else 'on'} {first.row.place}"
            if file.label != first.label:
                yield file.row.error(f"the same image is {first.label or 'unlabelled'} {where}")
            elif file.patient and first.patient and file.patient != first.patient:
                yield file.row.error(f"the same image is of patient {first.patient} {where}")


def _glimpse(file: LabelledFile) -> tuple[int, int]:
    """What copies share and other images seldom do, so that few need be read whole."""
    size = summed = 0
    for part in file.parts:
        with _opened(part, file.row) as content:
            size += (length := content.seek(0, os.SEEK_END))
            content.seek(length // 2)
            summed = zlib.crc32(content.read(_GLIMPSE_BYTES), summed)
    return size, summed


@contextlib.contextmanager
def _opened(part: Path, row: Row) -> Iterator[io.BufferedReader]:
    try:
        with part.open("rb") as content:
            yield content
    except OSError as error:
        raise row.error(f"cannot read {part}: {error.strerror}") from error
