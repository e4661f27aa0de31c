"""A folder for each slide's results, which no other slide's may take or replace."""

import contextlib
import hashlib
import itertools
import os
from collections.abc import Iterator, Mapping
from pathlib import Path

from fastmargin.errors import OutputError
from fastmargin.io.atomic import atomic_write, make_folder, output_errors

# Says whose folder this is, by a hash, so that a folder that is passed on gives no path away.
OWNER_FILE = ".fastmargin-slide"
_MAX_NAME_BYTES = 200


def find_folder(
    directory: str | os.PathLike[str], name: str, identity: str, *, overwrite: bool
) -> Path:
    """The first of name, name-2, ... that is free or this slide's. Makes only `directory`."""
    make_folder(directory)
    with output_errors(directory):
        folder = next(
            folder
            for folder in _candidates(Path(directory), name)
            if not os.path.lexists(folder) or _owner(folder) == _stamp(identity)
        )
        if not overwrite and any(not file.name.startswith(".") for file in folder.glob("*")):
            raise OutputError(
                f"{folder} already holds results for this slide; to replace them, pass "
                "--overwrite (overwrite=True)"
            )
        return folder


def write_folder(
    directory: str | os.PathLike[str],
    name: str,
    identity: str,
    files: Mapping[str, bytes],
    *,
    overwrite: bool,
) -> Path:
    """No file appears, or is replaced, until all have been written. The first appears last."""
    while True:
        folder = find_folder(directory, name, identity, overwrite=overwrite)
        with output_errors(folder), contextlib.suppress(FileExistsError):  # lost a race: look again
            if _owner(folder) != _stamp(identity):
                folder.mkdir()
                (folder / OWNER_FILE).write_bytes(_stamp(identity))
            break
    with contextlib.ExitStack() as pending:
        for file_name, data in files.items():
            file = pending.enter_context(atomic_write(folder / file_name))
            file.write(data)
            file.flush()
    return folder


def _candidates(directory: Path, name: str) -> Iterator[Path]:
    stem = "".join(c if c.isalnum() or c in " ._-+()[]," else "_" for c in name).strip(" .")
    stem = stem.encode()[:_MAX_NAME_BYTES].decode(errors="ignore") or "slide"
    yield directory / stem
    yield from (directory / f"{stem}-{number}" for number in itertools.count(2))


def _stamp(identity: str) -> bytes:
    return hashlib.sha256(os.fsencode(identity)).hexdigest().encode()


def _owner(folder: Path) -> bytes | None:
    return (folder / OWNER_FILE).read_bytes() if (folder / OWNER_FILE).is_file() else None
