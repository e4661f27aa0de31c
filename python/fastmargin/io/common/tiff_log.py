"""tifffile logs damage and carries on with what is left. Here that is an error.

A filter or a handler would miss it wherever the host program has silenced logging, so the logger's
own methods are wrapped. Outside our calls they do what they did.
"""

import contextlib
import logging
import threading
from collections.abc import Iterator
from typing import Any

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
