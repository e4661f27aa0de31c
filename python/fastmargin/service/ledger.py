"""What has been done, kept so that a kill at any moment leaves it true."""

import hashlib
import json
from pathlib import Path

import filelock

from fastmargin.errors import OutputError
from fastmargin.io.atomic import atomic_write, make_folder, output_errors


class Ledger:
    """A set of facts. Each is a file named by its hash and written whole, so none is torn."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        make_folder(folder)

    def hold(self, refusal: str) -> filelock.BaseFileLock:
        """Become its only holder, until the lock is released."""
        lock = filelock.FileLock(self._folder / "lock", thread_local=False)
        with output_errors(self._folder):
            try:
                lock.acquire(blocking=False)
            except filelock.Timeout:
                raise OutputError(refusal) from None
        return lock

    def has(self, *fact: object) -> bool:
        with output_errors(self._folder):
            return self.path(*fact).exists()

    def detail(self, *fact: object) -> bytes:
        """Empty where there is no such fact, or its file is damaged."""
        with output_errors(self._folder):
            stored = self.path(*fact).read_bytes() if self.has(*fact) else b""
        detail = stored.partition(b"\n")[2]
        return detail if stored == _sealed(detail) else b""

    def add(self, *fact: object, detail: bytes = b"") -> None:
        make_folder(self._folder)
        with atomic_write(self.path(*fact)) as file:
            file.write(detail and _sealed(detail))

    def path(self, *fact: object) -> Path:
        return self._folder / hashlib.sha256(json.dumps(fact).encode()).hexdigest()


def _sealed(detail: bytes) -> bytes:
    return hashlib.sha256(detail).hexdigest().encode() + b"\n" + detail
