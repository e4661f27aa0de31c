"""The count and the time left, on standard error: a bar on a terminal, and lines in a log."""

import contextlib
import sys
from collections.abc import Iterator

from tqdm import tqdm

LOG_EVERY_S = 30


class Progress:
    """Its clock starts after the first slide, whose wait for the engines would skew it."""

    def __init__(self, done: int, total: int) -> None:
        self._done, self._total = done, total
        self._is_drawn = sys.stderr.isatty()
        self._bar: tqdm | None = None

    @contextlib.contextmanager
    def step(self) -> Iterator[None]:
        """Counts one slide. The block may print."""
        with tqdm.external_write_mode() if self._is_drawn else contextlib.nullcontext():
            yield
        if self._bar is not None:
            self._bar.update()
            return
        as_log = {
            "file": _Lines(),
            "delay": LOG_EVERY_S,
            "mininterval": LOG_EVERY_S,
            "maxinterval": float("inf"),
            "bar_format": "{n} of {total} slides, {remaining} left",
        }
        # Slides differ in size, so the pace is that of the whole run.
        pace = {"initial": self._done + 1, "total": self._total, "smoothing": 0, "miniters": 1}
        self._bar = tqdm(unit="slide", **pace, **({} if self._is_drawn else as_log))

    def close(self) -> None:
        if self._bar is not None:
            self._bar.close()


class _Lines:
    """tqdm rewrites one line, into which a log's other lines would run."""

    def write(self, text: str) -> None:
        if line := text.strip():
            sys.stderr.write(line + "\n")

    def flush(self) -> None:
        sys.stderr.flush()
