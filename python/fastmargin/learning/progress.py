"""Bars on standard error."""

import sys
from collections.abc import Iterable
from typing import Any

from tqdm import tqdm


def bar(items: Iterable[Any] | None, title: str, progress: bool | None, **style: Any) -> Any:
    """A `tqdm`. With `progress` None, it shows where standard error is a terminal."""
    if not (sys.stderr and sys.stderr.isatty()):
        style["mininterval"] = 30  # a log keeps every update
    return tqdm(items, title, disable=None if progress is None else not progress, **style)
