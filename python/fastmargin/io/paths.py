"""Files as a table names them, wherever the table was written, and as folders hold them."""

import functools
import os
import re
import unicodedata
from pathlib import Path, PureWindowsPath

from fastmargin.errors import InputError

_CLUTTER = re.compile(r"\..*|~\$.*|thumbs\.db|desktop\.ini|__macosx", re.IGNORECASE)


def find_path(folder: Path, written: str) -> Path:
    """The file or folder that `written` names, from `folder`.

    An absolute path that leads nowhere is from another machine. It is looked for under `folder`,
    where exactly one of its endings must exist.
    """
    name = written.strip('"').replace("\\", "/")
    if os.path.exists(folder / name):  # noqa: PTH110 (Path.exists raises on a long name)
        return folder / name
    path = PureWindowsPath(name)
    starts = range(1, len(path.parts)) if path.anchor else [0]
    found = [each for start in starts for each in _spelt_alike(folder, path.parts[start:])]
    if len(found) > 1:
        raise InputError(f"{written} could be {found[0]} or {found[1]}; write the path of one")
    if found:
        return found[0]
    if path.anchor:
        raise InputError(f"there is no file {written}, nor one of that name under {folder}")
    raise InputError(f"there is no file {folder / name}")


def _spelt_alike(folder: Path, parts: tuple[str, ...]) -> list[Path]:
    if not parts:
        return [folder]
    try:
        listing = _listing(folder.absolute(), folder.stat().st_mtime_ns)
    except OSError:
        return []
    names = listing.get(_folded(parts[0]), [])
    if parts[0] in (*names, ".."):
        names = [parts[0]]
    return [each for name in names for each in _spelt_alike(folder / name, parts[1:])]


@functools.lru_cache(64)
def _listing(folder: Path, version: int) -> dict[str, list[str]]:
    names: dict[str, list[str]] = {}
    for entry in sorted(folder.iterdir()):
        names.setdefault(_folded(entry.name), []).append(entry.name)
    return names


def _folded(name: str) -> str:
    # Windows ignores case, and macOS decomposes accents where other systems compose them.
    return unicodedata.normalize("NFC", name).casefold()


def files_of(path: Path) -> list[Path]:
    """The file itself, or all under a folder but those that a system hides, with 2 before 10."""
    if not path.is_dir():
        return [path]
    try:
        entries = [entry for entry in path.iterdir() if not _CLUTTER.fullmatch(entry.name)]
    except OSError as error:
        raise InputError(f"{path}: cannot list the folder: {error.strerror}") from error
    return [file for entry in sorted(entries, key=_counting_order) for file in files_of(entry)]


def _counting_order(path: Path) -> tuple[list[str | int], str]:
    pieces = re.split(r"(\d+)", path.name.casefold())
    return [int(piece) if index % 2 else piece for index, piece in enumerate(pieces)], path.name
