"""The count and the time left, on standard error: a bar on a terminal, and lines in a log."""

import contextlib
import sys
from collections.abc import Iterator

from tqdm import tqdm

LOG_EVERY_S = 30


class Progress:
    def __init__(self, done: int, total: int) -> None:
        self._is_drawn = sys.stderr.isatty()
        as_log = {
            "file": _Lines(),
            "delay": LOG_EVERY_S,
            "mininterval": LOG_EVERY_S,
            "maxinterval": float("inf"),
            "bar_format": "{n} of {total} slides, {remaining} left",
        }
        style = {} if self._is_drawn else as_log
        # Slides differ in size, so the pace is that of the whole run.
        self._bar = tqdm(initial=done, total=total, unit="slide", smoothing=0, miniters=1, **style)

    @contextlib.contextmanager
    def step(self) -> Iterator[None]:
        """Counts one slide. The block may print."""
        with tqdm.external_write_mode() if self._is_drawn else contextlib.nullcontext():
            yield
        self._bar.update()

    def close(self) -> None:
        self._bar.close()


class _Lines:
    """tqdm rewrites one line, into which a log's other lines would run."""

    def write(self, text: str) -> None:
        if line := text.strip():
            sys.stderr.write(line + "\n")

    def flush(self) -> None:
        sys.stderr.flush()
