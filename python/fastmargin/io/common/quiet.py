"""Parsers warn of what they mend or pass over. A library prints nothing."""

import contextlib
import threading
import warnings
from collections.abc import Iterator

_lock = threading.RLock()  # the filters are global, and must be put back in order


@contextlib.contextmanager
def without_warnings() -> Iterator[None]:
    with _lock, warnings.catch_warnings(action="ignore"):
        yield
