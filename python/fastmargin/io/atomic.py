"""Files that appear whole or not at all."""

import contextlib
import os
import secrets
import tempfile
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

from fastmargin.errors import OutputError


@contextlib.contextmanager
def atomic_write(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """A file that replaces `path` once the block has ended without an error."""
    target = _target(path)
    partial = target.with_name(_partial_name(target, secrets.token_hex(8)))
    try:
        with output_errors(path):
            with partial.open("xb") as file:
                with contextlib.suppress(FileNotFoundError):
                    partial.chmod(target.stat().st_mode & 0o777)  # a private file stays private
                yield file
                file.flush()
                os.fsync(file.fileno())
            partial.replace(target)
    finally:
        with contextlib.suppress(OSError):
            partial.unlink()


def require_writable(path: str | os.PathLike[str], *, overwrite: bool) -> None:
    """Fail now, rather than after the long work whose result goes there.

    It also removes what a killed run left of that file, which is hidden and may be large.
    """
    if os.path.lexists(path) and not overwrite:
        raise OutputError(f"{path} exists; to replace it, pass --overwrite")
    target = _target(path)
    with output_errors(path):
        for partial in target.parent.glob(_partial_name(target, "*")):
            with contextlib.suppress(OSError):
                partial.unlink()
        with tempfile.TemporaryFile(dir=target.parent) as probe:
            probe.write(b"\0")  # a full disk still takes an empty file


def make_folder(path: str | os.PathLike[str]) -> None:
    with output_errors(path):
        Path(path).mkdir(parents=True, exist_ok=True)


@contextlib.contextmanager
def output_errors(path: str | os.PathLike[str]) -> Iterator[None]:
    try:
        yield
    except (OutputError, BrokenPipeError):
        raise
    except OSError as error:
        raise OutputError(f"{path}: cannot write: {error.strerror or error}") from error


def _partial_name(target: Path, token: str) -> str:
    return f".fastmargin-{zlib.crc32(os.fsencode(target.name)):08x}-{token}.partial"


def _target(path: str | os.PathLike[str]) -> Path:
    with output_errors(path):
        target = Path(os.path.realpath(path))
        if target.exists() and not target.is_file():
            raise OutputError(f"{path}: cannot write: it is not a regular file")
    return target
