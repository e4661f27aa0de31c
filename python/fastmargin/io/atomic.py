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

_RUN = secrets.token_hex(4)  # marks this process's partial files, which its threads may be writing


@contextlib.contextmanager
def atomic_write(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """A file that replaces `path` once the block has ended without an error."""
    target = _target(path)
    partial = target.with_name(_partial_name(target, _RUN + secrets.token_hex(8)))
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
    """Fail now, rather than after the long work whose result goes there."""
    if os.path.lexists(path) and not overwrite:
        raise OutputError(f"{path} exists; to replace it, pass --overwrite")
    discard_partial(path)
    with output_errors(path), tempfile.TemporaryFile(dir=_target(path).parent) as probe:
        probe.write(b"\0")  # a full disk still takes an empty file


def discard_partial(path: str | os.PathLike[str]) -> None:
    """Remove what a killed run left of this file, which is hidden and may be large.

    It lists the folder, and is not for a file that two processes may write at once.
    """
    target = _target(path)
    with contextlib.suppress(OSError):
        for partial in target.parent.glob(_partial_name(target, "*")):
            if not partial.name.startswith(_partial_name(target, _RUN).removesuffix(".partial")):
                partial.unlink()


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
