"""Signs that a file is still being written. Space reserved but not yet filled reads as black."""

import contextlib
import glob
import os
import re
import stat
from pathlib import Path

from fastmargin.errors import InputError
from fastmargin.io.failures import version_of


def check_unchanged(path: Path, version: tuple[int, int] | None) -> None:
    if version_of(path) != version:
        raise InputError("the file changed while being read; it may be still being written")


def writers_of(path: Path) -> set[int]:
    return writers().get(path.resolve(), set())


def writers() -> dict[Path, set[int]]:
    """The processes that have each file open or mapped for writing, as far as /proc shows."""
    found: dict[Path, set[int]] = {}
    for link in map(Path, glob.iglob("/proc/[0-9]*/fd/*")):  # noqa: PTH207 (Path.glob raises)
        with contextlib.suppress(OSError):
            if link.lstat().st_mode & stat.S_IWUSR:
                found.setdefault(link.readlink(), set()).add(int(link.parts[2]))
    for maps in map(Path, glob.iglob("/proc/[0-9]*/maps")):  # noqa: PTH207
        with contextlib.suppress(OSError):
            for name in re.findall(rb" rw.s \S+ \S+ \S+ +(/.*)", maps.read_bytes()):
                found.setdefault(Path(os.fsdecode(name)), set()).add(int(maps.parts[2]))
    return found


def has_unwritten_space(path: Path, start: int = 0, end: int | None = None) -> bool:
    """As far as the file system says. A finished file may have some, if its writer skips zeros."""
    if not hasattr(os, "SEEK_HOLE"):
        return False
    with contextlib.suppress(OSError), path.open("rb", buffering=0) as file:
        return file.seek(start, os.SEEK_HOLE) < (end or file.seek(0, os.SEEK_END))
    return False
