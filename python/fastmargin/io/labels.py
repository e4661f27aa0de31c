"""Tables of labelled files."""

import os
import unicodedata
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from fastmargin.errors import InputError
from fastmargin.io.tables import Row, read_table


@dataclass(frozen=True)
class LabelledFile:
    path: Path
    label: str
    patient: str | None
    row: Row


def read_labels(table: str | os.PathLike[str], spellings: Mapping[str, str]) -> list[LabelledFile]:
    """Read the columns file, label and, if present, patient. Paths are relative to the table.

    `spellings` maps each accepted label, in lower case, to its class. Every class must occur.
    """
    files = [_parse(row, spellings) for row in read_table(table, ("file", "label"), ("patient",))]
    missing = sorted(set(spellings.values()) - {file.label for file in files})
    if missing:
        raise InputError(f"{table}: no row is labelled {' or '.join(missing)}")
    return files


def _parse(row: Row, spellings: Mapping[str, str]) -> LabelledFile:
    name, label = row.cells["file"], row.cells["label"]
    if label.lower() not in spellings:
        raise row.error(f"the label {label!r} is none of {', '.join(spellings)}")
    if not name:
        raise row.error("the file is not named")
    name = name.replace("\\", "/")
    # macOS decomposes accents where other systems compose them.
    spelt = [name, *(unicodedata.normalize(form, name) for form in ("NFC", "NFD"))]
    path = next(filter(os.path.isfile, (row.table.parent / each for each in spelt)), None)
    if path is None:
        raise row.error(f"there is no file {row.table.parent / name}")
    return LabelledFile(path, spellings[label.lower()], row.cells["patient"] or None, row)
