"""Errors that quote nothing from a header, where a patient's name may stand."""

import contextlib
from collections.abc import Iterator
from pathlib import Path

from fastmargin.errors import FastMarginError, InputError
from fastmargin.io.failures import damaged, naming_the_file


@contextlib.contextmanager
def discreetly(path: Path) -> Iterator[None]:
    """As `naming_the_file`, but a parser's own message is dropped, from the traceback too."""
    with naming_the_file(path):
        try:
            yield
        except (FastMarginError, FileNotFoundError, PermissionError):
            raise
        except MemoryError:
            raise InputError("there is not enough memory to read it") from None
        except Exception as error:  # parsers raise every kind of exception on damaged data
            raise damaged(type(error).__name__) from None
