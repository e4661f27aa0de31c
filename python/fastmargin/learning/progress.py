"""Bars on standard error."""

from collections.abc import Iterable
from typing import Any

from tqdm import tqdm


def bar(items: Iterable[Any] | None, title: str, progress: bool | None, **style: Any) -> Any:
    """A `tqdm`. With `progress` None, it shows where standard error is a terminal."""
    return tqdm(items, title, disable=None if progress is None else not progress, **style)
