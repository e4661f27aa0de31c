"""A folder for each slide's results, which no other slide's may take or replace."""

import contextlib
import hashlib
import os
import uuid
from collections.abc import Mapping
from pathlib import Path

from fastmargin.errors import OutputError
from fastmargin.io.atomic import make_folder, output_errors
from fastmargin.io.file_sets import write_all

# Says whose folder this is, by a hash, so that a folder that is passed on gives no path away.
OWNER_FILE = ".fastmargin-slide"
_MAX_NAME_BYTES = 200
_NUMBERED = 9  # further slides of one name are told apart by a hash, which needs no search


def stem_and_identity(source: str | None, name: str | None) -> tuple[str, str]:
    stem = name or (Path(source).stem if source else "slide")
    if source:
        return stem, f"file {os.path.realpath(source)}"
    return stem, f"array {name or uuid.uuid4().hex}"  # nothing says that unnamed arrays are one


def find_folder(
    directory: str | os.PathLike[str], name: str, identity: str, *, overwrite: bool
) -> Path:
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


def claim_folder(
    directory: str | os.PathLike[str], name: str, identity: str, *, overwrite: bool
) -> Path:
    """As `find_folder`, and from now on the folder is this slide's."""
    while True:
        folder = find_folder(directory, name, identity, overwrite=overwrite)
        with output_errors(folder), contextlib.suppress(FileExistsError):  # lost a race: look again
            if _owner(folder) != _stamp(identity):
                folder.mkdir()
                (folder / OWNER_FILE).write_bytes(_stamp(identity))
            return folder


def release_folder(folder: Path) -> None:
    """Remove a claimed folder, if nothing was put in it."""
    with contextlib.suppress(OSError):
        if [file.name for file in folder.iterdir()] == [OWNER_FILE]:
            (folder / OWNER_FILE).unlink()
            folder.rmdir()


def write_folder(
    directory: str | os.PathLike[str],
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
