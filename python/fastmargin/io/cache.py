"""Arrays that took long to compute, kept by a key of everything that shaped them."""

import contextlib
import hashlib
import logging
import os
import zipfile
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from fastmargin.errors import OutputError
from fastmargin.io.atomic import atomic_write, output_errors

logger = logging.getLogger(__name__)

MAX_BYTES = 20 * 2**30
_SUFFIX = ".fmcache"


def cache_home() -> Path:
    shared = os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache"
    return Path(os.environ.get("FASTMARGIN_CACHE") or Path(shared, "fastmargin"))


def key_of(*parts: object) -> str:
    """Of plain values and dataclasses."""
    return hashlib.sha256(msgspec.json.encode(parts, order="sorted")).hexdigest()


class ArrayCache:
    """With no folder it keeps nothing. Safe between threads and processes."""

    def __init__(self, folder: Path | None) -> None:
        self._folder, self._writable = folder, True

    def get(self, key: str) -> dict[str, NDArray[Any]] | None:
        """None also for a damaged entry, which the archive's checksums show."""
        if self._folder is None:
            return None
        path = self._folder / f"{key}{_SUFFIX}"
        try:
            with path.open("rb") as file, np.load(file, allow_pickle=False) as archive:
                arrays = dict(archive)
        except (OSError, ValueError, EOFError, zipfile.BadZipFile):
            return None
        with contextlib.suppress(OSError):
            path.touch()
        return arrays

    def put(self, key: str, arrays: Mapping[str, Any]) -> None:
        """A full or read-only disk costs the next run time, and must not cost this one its work."""
        if self._folder is None or not self._writable:
            return
        try:
            with output_errors(self._folder):
                self._folder.mkdir(0o700, parents=True, exist_ok=True)  # it derives from patients
            with atomic_write(self._folder / f"{key}{_SUFFIX}") as file:
                np.savez(file, **arrays)
        except OutputError as error:
            self._writable = False
            logger.warning("%s; going on without the cache", error)

    def trim(self, keep: Iterable[str] = ()) -> None:
        """Drop the entries longest unused, down to `MAX_BYTES` besides those to keep."""
        if self._folder is None:
            return
        with contextlib.suppress(OSError):  # another process is trimming too
            kept, paths = set(keep), self._folder.glob(f"*{_SUFFIX}")
            entries = [(path.stat(), path) for path in paths if path.stem not in kept]
            total = 0
            for stat, path in sorted(entries, key=lambda entry: -entry[0].st_mtime_ns):
                if (total := total + stat.st_size) > MAX_BYTES:
                    path.unlink()
