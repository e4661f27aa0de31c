"""A command's work on each of several images."""

import sys
from collections.abc import Callable, Sequence

from fastmargin.cli.common import complain
from fastmargin.errors import FastMarginError


def each_of(images: Sequence[str], work: Callable[[str], object]) -> int:
    """The exit status. One image's failure does not stop the others."""
    failures = 0
    for image in images:
        try:
            work(image)
        except (FastMarginError, MemoryError) as error:
            complain(error, about=image)
            failures += 1
    if failures and len(images) > 1:
        print(f"fastmargin: {failures} of {len(images)} images failed", file=sys.stderr)
    return 1 if failures else 0


def say(*lines: str) -> None:
    from fastmargin.io.atomic import output_errors

    with output_errors("standard output"):
        print(*lines, sep="\n")
