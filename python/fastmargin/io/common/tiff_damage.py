"""tifffile logs damage and carries on, and reads what is missing as zeros. Here both are errors.

A filter or a handler would miss the log wherever the host program has silenced it, so the logger's
own methods are wrapped. Outside our calls they do what they did.
"""

import contextlib
import logging
import math
import threading
from collections.abc import Iterator
from typing import Any

from tifffile import TiffFile, TiffFrame, TiffPage

from fastmargin.io.failures import damaged

_this_thread = threading.local()


@contextlib.contextmanager
def logged_damage_raised() -> Iterator[None]:
    errors: list[str] = []
    _this_thread.errors = errors
    try:
        yield
    finally:
        _this_thread.errors = None
    if errors:
        raise damaged(errors[0])


def check_directories(tiff: TiffFile) -> None:
    """One that is still zeros ends their chain in silence, and the later pages are lost."""
    if len(tiff.pages) and isinstance(last := tiff.pages[-1], TiffPage) and not last.tags:
        raise damaged(f"page {len(tiff.pages) - 1} was never written")
    if not tiff.series:
        raise damaged("it holds no image")


def check_complete(page: TiffPage | TiffFrame, title: str) -> None:
    starts, sizes = page.dataoffsets, page.databytecounts
    is_listed = len(starts) == len(sizes) == math.prod(page.chunked) and all(starts) and all(sizes)
    if (
        not is_listed
        or max(map(sum, zip(starts, sizes, strict=True))) > page.parent.filehandle.size
    ):
        raise damaged(f"{title} is incomplete")


def _intercept(logger: logging.Logger, level: str) -> None:
    log = getattr(logger, level)

    def intercepted(message: object, *arguments: object, **options: Any) -> None:
        errors = getattr(_this_thread, "errors", None)
        if errors is None:
            log(message, *arguments, **options | {"stacklevel": options.get("stacklevel", 1) + 1})
        elif level == "error":
            errors.append(str(message) % arguments if arguments else str(message))

    setattr(logger, level, intercepted)


for _level in ("warning", "error"):
    _intercept(logging.getLogger("tifffile"), _level)
