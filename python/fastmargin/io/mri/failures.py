"""Errors that quote nothing from a header, where a patient's name may stand."""

import contextlib
import logging
from collections.abc import Iterator
from pathlib import Path

from fastmargin.errors import FastMarginError, InputError
from fastmargin.io.common.quiet import without_warnings
from fastmargin.io.failures import damaged, naming_the_file

_LOGS = logging.getLogger("pydicom"), logging.getLogger("nibabel.global")


@contextlib.contextmanager
def discreetly(path: Path) -> Iterator[None]:
    """As `naming_the_file`, but a parser's own message is dropped, from the traceback too."""
    with naming_the_file(path), _silently():
        try:
            yield
        except (FastMarginError, FileNotFoundError, PermissionError):
            raise
        except MemoryError:
            raise InputError("there is not enough memory to read it") from None
        except Exception as error:  # parsers raise every kind of exception on damaged data
            raise damaged(type(error).__name__) from None


@contextlib.contextmanager
def _silently() -> Iterator[None]:
    """pydicom quotes a malformed value, which with a damaged length runs on into the name."""
    with without_warnings():  # whose lock serves for the logs too
        were = [log.disabled for log in _LOGS]
        for log in _LOGS:
            log.disabled = True
        try:
            yield
        finally:
            for log, was in zip(_LOGS, were, strict=True):
                log.disabled = was
