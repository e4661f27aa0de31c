"""A file that crashes a decoder takes the process with it, but only once.

A file is marked while it is read. One that is found marked was open when a process died, perhaps of
a kill or of another file, so a child process decodes it first and shows whether it was the cause.
"""

import contextlib
import json
import subprocess
import sys
from collections.abc import Iterator
from typing import Any

from fastmargin.errors import InputError
from fastmargin.io.slides import open_slide
from fastmargin.service.ledger import Ledger

_BAND_ROWS = 512


@contextlib.contextmanager
def guarded(ledger: Ledger, path: str, options: dict[str, Any]) -> Iterator[None]:
    """Around all reading of a slide. `options` are those of `open_slide`."""
    mark = ledger.path("reading", path)
    if ledger.has("reading", path):
        command = [sys.executable, "-P", "-m", __name__, path, json.dumps(options, default=str)]
        # Status 1 is an exception, which this process will meet too, and report.
        if (status := subprocess.run(command, capture_output=True).returncode) not in (0, 1):
            raise InputError(
                f"{path}: reading it crashes the process, or takes all memory (status {status})"
            )
    with contextlib.suppress(OSError):  # a full disk must not cost the verdict
        mark.touch()
    try:
        yield
    finally:
        with contextlib.suppress(OSError):
            mark.unlink()


def _decode(path: str, options: str) -> None:
    with open_slide(path, **json.loads(options)) as slide:
        for _ in slide.bands([*range(0, slide.height, _BAND_ROWS), slide.height], 1):
            pass


if __name__ == "__main__":
    _decode(*sys.argv[1:])
