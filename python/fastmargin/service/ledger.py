"""What a watcher has done, kept so that a kill at any moment leaves it true."""

import hashlib
import json
from pathlib import Path

import filelock

from fastmargin.errors import OutputError
from fastmargin.io.atomic import atomic_write, make_folder, output_errors


class Ledger:
    """A set of facts with one holder. Each is an empty file named by its hash, so none is torn."""

    def __init__(self, output: Path) -> None:
        self._folder = output / ".fastmargin-watch"
        make_folder(self._folder)
        self._lock = filelock.FileLock(self._folder / "lock", thread_local=False)
        with output_errors(self._folder):
            try:
                self._lock.acquire(blocking=False)
            except filelock.Timeout:
                raise OutputError(f"{output}: another watcher is writing there") from None

    def has(self, *fact: object) -> bool:
        with output_errors(self._folder):
            return self._path(fact).exists()

    def add(self, *fact: object) -> None:
        make_folder(self._folder)
        with atomic_write(self._path(fact)):
            pass

    def close(self) -> None:
        self._lock.release()

    def _path(self, fact: object) -> Path:
        return self._folder / hashlib.sha256(json.dumps(fact).encode()).hexdigest()
