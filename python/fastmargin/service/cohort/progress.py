"""A cohort's count and time left, among the results that are printed."""

import contextlib
import sys
from collections.abc import Iterator

from tqdm import tqdm

from fastmargin.learning import progress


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
        # Slides differ in size, so the pace is that of the whole run.
        pace = {"initial": self._done + 1, "total": self._total, "smoothing": 0, "miniters": 1}
        delay_s = 0 if self._is_drawn else progress.LOG_EVERY_S  # a short run logs only results
        self._bar = progress.bar(None, "slides", True, unit="slide", delay=delay_s, **pace)

    def close(self) -> None:
        if self._bar is not None:
            self._bar.close()
