"""Arrays that took long to compute, kept by a key of everything that shaped them."""

import contextlib
import hashlib
import logging
import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, BinaryIO

import imagecodecs
import msgspec
import numpy as np
from numpy.typing import NDArray

from fastmargin.errors import OutputError
from fastmargin.io.atomic import atomic_write, output_errors

logger = logging.getLogger(__name__)

MAX_BYTES = 20 * 2**30
_SUFFIX = ".fmcache"
_SUM_BYTES = 4


def cache_home() -> Path:
    try:
        home = Path.home()
    except RuntimeError:  # a user who has none, as in some containers
        home = Path("/")
    shared = os.environ.get("XDG_CACHE_HOME") or home / ".cache"
    return Path(os.environ.get("FASTMARGIN_CACHE") or Path(shared, "fastmargin"))


def key_of(*parts: object) -> str:
    """Of plain values and dataclasses."""
    return hashlib.sha256(msgspec.json.encode(parts, order="sorted")).hexdigest()


class ArrayCache:
    """With no folder it keeps nothing. Safe between threads and processes."""

    def __init__(self, folder: Path | None, max_bytes: int = MAX_BYTES) -> None:
        self._folder, self._max_bytes, self._writable = folder, max_bytes, True

    def get(self, key: str) -> dict[str, NDArray[Any]] | None:
        """None also for a damaged entry."""
        if self._folder is None:
            return None
        path = self._folder / f"{key}{_SUFFIX}"
        try:
            with path.open("rb") as file:
                arrays = _read(file)
        except (OSError, ValueError):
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
                _write(file, arrays)
        except OutputError as error:
            self._writable = False
            logger.warning("%s; going on without the cache", error)

    def trim(self, keep: Iterable[str] = ()) -> None:
        """Drop the entries longest unused, down to `max_bytes` besides those to keep."""
        if self._folder is None:
            return
        with contextlib.suppress(OSError):  # another process is trimming too
            kept, paths = set(keep), self._folder.glob(f"*{_SUFFIX}")
            entries = [(path.stat(), path) for path in paths if path.stem not in kept]
            total = 0
            for stat, path in sorted(entries, key=lambda entry: -entry[0].st_mtime_ns):
                if (total := total + stat.st_size) > self._max_bytes:
                    path.unlink()


def _write(file: BinaryIO, arrays: Mapping[str, Any]) -> None:
    """A line of JSON that lists the arrays, then each of them. Every part is followed by its CRC.

    NumPy's own archives are slower to read, and unchecked where damage has shortened a shape.
    """
    plain = {name: np.asarray(array, order="C") for name, array in arrays.items()}
    listing = {name: (array.dtype.str, array.shape) for name, array in plain.items()}
    for part in (msgspec.json.encode(listing) + b"\n", *map(_bytes_of, plain.values())):
        file.write(part)
        file.write(_sum_of(part))


def _read(file: BinaryIO) -> dict[str, NDArray[Any]]:
    def checked(part: Any) -> Any:
        if file.read(_SUM_BYTES) != _sum_of(part):
            raise ValueError("the checksum does not match")
        return part

    listing = msgspec.json.decode(checked(file.readline()))
    arrays = {name: np.empty(shape, dtype) for name, (dtype, shape) in listing.items()}
    for part in map(_bytes_of, arrays.values()):
        file.readinto(part)  # type: ignore[attr-defined]
        checked(part)
    return arrays


def _bytes_of(array: NDArray[Any]) -> Any:
    return array.reshape(-1).view(np.uint8).data


def _sum_of(part: Any) -> bytes:
    return imagecodecs.deflate_crc32(part, 1).to_bytes(_SUM_BYTES)  # from 1: never 0 for no bytes
