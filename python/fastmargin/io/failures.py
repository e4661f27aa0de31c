"""Whatever goes wrong in reading a user's file, as one error that names the file and the cause."""

import contextlib
import os
import stat
from collections.abc import Iterator
from pathlib import Path

from fastmargin.errors import InputError, MissingExtraError

_MOST_QUOTED = 200  # characters; a parser may repeat itself, or quote the file


def damaged(detail: str) -> InputError:
    return InputError(f"the file is truncated, corrupt or still being written ({detail})")


def quoted(error: Exception) -> str:
    """A library's message, as one short line."""
    return " ".join(str(error).split())[:_MOST_QUOTED] or type(error).__name__


def version_of(path: Path) -> tuple[int, int]:
    """Its size in bytes and its modification time in ns, which show a change."""
    status = path.stat()
    if stat.S_ISDIR(status.st_mode):
        raise InputError("this is a folder, not an image file")
    if not stat.S_ISREG(status.st_mode):
        raise InputError("this is a pipe or a device, not an image file")
    if status.st_size == 0:
        raise InputError("the file is empty")
    return status.st_size, status.st_mtime_ns


@contextlib.contextmanager
def naming_the_file(path: str | os.PathLike[str]) -> Iterator[None]:
    try:
        yield
    except MissingExtraError as error:
        raise MissingExtraError(f"{path}: {error}") from error
    except Exception as error:  # decoders raise every kind of exception on damaged data
        raise InputError(f"{path}: {_cause(error)}") from error


def _cause(error: Exception) -> str:
    match error:
        case InputError():
            return str(error)
        case FileNotFoundError():
            return "no such file"
        case OSError(strerror=str(reason)):
            return f"the file cannot be read ({' '.join(reason.split())})"
        case MemoryError():
            return "there is not enough memory to decode it; a tiled TIFF needs far less"
        case _:
            return str(damaged(quoted(error)))
