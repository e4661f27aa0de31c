"""Progress on standard error: a bar on a terminal, and now and then a line in a log."""

import sys
from collections.abc import Iterable
from typing import Any

from tqdm import tqdm

LOG_EVERY_S = 30


def bar(items: Iterable[Any] | None, title: str, progress: bool | None, **style: Any) -> Any:
    """A `tqdm`. With `progress` None, it shows only on a terminal."""
    if progress and not sys.stderr.isatty():
        style |= {
            "file": _Lines(),
            "mininterval": LOG_EVERY_S,
            "maxinterval": float("inf"),
            "bar_format": "{desc}: {n_fmt}/{total_fmt}, {remaining} left{postfix}",
        }
    return tqdm(items, title, disable=None if progress is None else not progress, **style)


class _Lines:
    """tqdm rewrites one line, into which a log's other lines would run."""

    def write(self, text: str) -> None:
        if line := text.strip():
            sys.stderr.write(line + "\n")

    def flush(self) -> None:
        sys.stderr.flush()
