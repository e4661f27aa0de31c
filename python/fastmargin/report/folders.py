"""Where files go. Each image has a folder, which no other image's results may take or replace."""

import contextlib
import hashlib
import os
import tempfile
import uuid
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeAlias

from fastmargin.errors import OutputError
from fastmargin.io.atomic import make_folder, output_errors
from fastmargin.io.file_sets import require_all_writable, write_all
from fastmargin.report.exports import json_file, table_csv

Directory: TypeAlias = str | os.PathLike[str]

# Says whose folder this is, by a hash, so that a folder that is passed on gives no path away.
OWNER_FILE = ".fastmargin-slide"
_MAX_NAME_BYTES = 200
_NUMBERED = 9  # further slides of one name are told apart by a hash, which needs no search


@dataclass(frozen=True)
class Place:
    """Where one image's results will go."""

    directory: Directory
    stem: str
    identity: str
    overwrite: bool
    title: str  # the image's name, for people

    def write(self, files: Mapping[str, bytes]) -> Path:
        return write_folder(
            self.directory, self.stem, self.identity, files, overwrite=self.overwrite
        )


def place_for(
    source: str | os.PathLike[str] | None,
    directory: Directory,
    name: str | None = None,
    *,
    overwrite: bool,
    unnamed: str = "image",
    suffix: str = "",
    part: str = "",
    identity: str | None = None,
) -> Place:
    """Fails now, if the results could not be written. Makes only `directory`.

    Results that differ in `suffix`, which ends the folder's name, or in `part` get two folders.
    """
    name = None if name is None else str(name)
    stem = name or (Path(source).stem if source else unnamed)
    # Nothing says that two unnamed arrays are one.
    own = f"file {os.path.realpath(source)}" if source else f"array {name or uuid.uuid4().hex}"
    identity = (identity or own) + suffix + part
    folder = find_folder(directory, stem + suffix, identity, overwrite=overwrite)
    with output_errors(folder):
        tempfile.TemporaryFile(dir=folder if folder.is_dir() else directory).close()
    return Place(directory, stem + suffix, identity, overwrite, name or Path(source or stem).name)


def require_study_room(directory: Directory, *, overwrite: bool, study: str = "evaluation") -> None:
    """Fail now, if an "evaluation" or a "tuning" could not be written."""
    names = [f"{study}.{ending}" for ending in ("html", "json", "csv")]
    require_all_writable(directory, names, overwrite=overwrite)


def write_study(
    directory: Directory,
    page: bytes,
    found: Mapping[str, Any],
    rows: Sequence[Mapping[str, Any]],
    *,
    overwrite: bool,
    study: str = "evaluation",
    **tables: bytes,
) -> Path:
    """Write evaluation.html, .json, .csv and evaluation-TABLE.csv, and give the first."""
    files = {".html": page, ".json": json_file(found), ".csv": table_csv(rows)}
    files |= {f"-{name}.csv": data for name, data in tables.items()}
    files = {study + ending: data for ending, data in files.items()}
    require_all_writable(directory, files, overwrite=overwrite)
    write_all(directory, files)
    return Path(directory, f"{study}.html")


def find_folder(directory: Directory, name: str, identity: str, *, overwrite: bool) -> Path:
    """This slide's among name, name-2, ..., or else the first free one. Makes only `directory`."""
    make_folder(directory)
    with output_errors(directory):
        candidates = _candidates(Path(directory), name, identity)
        free = [folder for folder in candidates if not os.path.lexists(folder)]
        own = [f for f in candidates if f not in free and _owner(f) == _stamp(identity)]
        if not own and not free:
            raise OutputError(f"{candidates[-1]} is in the way of this slide's results")
        folder = (own or free)[0]
        if not overwrite and any(not file.name.startswith(".") for file in folder.glob("*")):
            raise OutputError(
                f"{folder} already holds results for this slide; to replace them, pass "
                "--overwrite (overwrite=True)"
            )
        return folder


def claim_folder(directory: Directory, name: str, identity: str, *, overwrite: bool) -> Path:
    """As `find_folder`, and from now on the folder is this slide's."""
    while True:
        folder = find_folder(directory, name, identity, overwrite=overwrite)
        with output_errors(folder), contextlib.suppress(FileExistsError):  # lost a race: look again
            if _owner(folder) != _stamp(identity):
                folder.mkdir()
                try:
                    (folder / OWNER_FILE).write_bytes(_stamp(identity))
                except OSError:  # or each try on a full disk would use up a name
                    release_folder(folder)
                    raise
            return folder


def release_folder(folder: Path) -> None:
    """Remove a claimed folder, if nothing was put in it."""
    with contextlib.suppress(OSError):
        if all(file.name == OWNER_FILE for file in folder.iterdir()):
            (folder / OWNER_FILE).unlink(missing_ok=True)
            folder.rmdir()


def write_folder(
    directory: Directory,
    name: str,
    identity: str,
    files: Mapping[str, bytes],
    *,
    overwrite: bool,
) -> Path:
    """No file appears, or is replaced, until all have been written. The first appears last."""
    folder = claim_folder(directory, name, identity, overwrite=overwrite)
    write_all(folder, files)
    return folder


def _candidates(directory: Path, name: str, identity: str) -> list[Path]:
    stem = "".join(c if c.isalnum() or c in " ._-+()[]," else "_" for c in name).strip(" .")
    stem = stem.encode()[:_MAX_NAME_BYTES].decode(errors="ignore") or "slide"
    digest = _stamp(identity).decode()
    endings = [*range(2, _NUMBERED + 1), digest[:8], digest[:32]]
    return [directory / stem, *(directory / f"{stem}-{ending}" for ending in endings)]


def _stamp(identity: str) -> bytes:
    return hashlib.sha256(os.fsencode(identity)).hexdigest().encode()


def _owner(folder: Path) -> bytes | None:
    return (folder / OWNER_FILE).read_bytes() if (folder / OWNER_FILE).is_file() else None
