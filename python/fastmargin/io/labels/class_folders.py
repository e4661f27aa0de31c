"""Images sorted into a folder for each class, as the rows of a table."""

from pathlib import Path

from fastmargin.errors import InputError
from fastmargin.io.paths import files_of
from fastmargin.io.spellings import Spellings
from fastmargin.io.tables import SUFFIXES, Row

_COMPANIONS = (*SUFFIXES, ".txt", ".md", ".pdf", ".json", ".geojson", ".xml", ".qpdata", ".fmm")


def read_class_folders(folder: Path, spellings: Spellings) -> list[Row]:
    """A row for each image in CLASS/, CLASS/PATIENT/ or PATIENT/CLASS/."""
    images = [file for file in files_of(folder) if file.suffix.lower() not in _COMPANIONS]
    names = [image.relative_to(folder) for image in images]
    parents = {name.parent.parts for name in names}

    def classes_at(depth: int) -> int:
        return sum(bool(spellings.get(each[depth])) for each in parents if len(each) > depth)

    # Patients may be numbered 0 and 1, as classes are, so the layout is judged on all folders.
    if classes_at(0) == classes_at(1) > 0:
        raise InputError(f"{folder}: either level of folders could be the classes; use a table")
    depth = int(classes_at(1) > classes_at(0))
    rows = []
    for name, image in zip(names, images, strict=True):
        above = (*name.parent.parts, "", "")
        cells = {"file": str(image.absolute()), "label": above[depth], "patient": above[1 - depth]}
        rows.append(Row(folder, name.as_posix(), cells))
    return rows
