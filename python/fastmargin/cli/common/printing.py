"""Results go to standard output. All else goes to standard error."""

import argparse
import json
import sys
from collections.abc import Callable
from typing import Any

from fastmargin.errors import FastMarginError, OutputError


class UnprintableError(OutputError):
    """Standard output takes no more, so there is no use in going on."""


def say(*lines: str) -> None:
    try:
        print(*lines, sep="\n")
    except BrokenPipeError:
        raise
    except OSError as error:
        raise UnprintableError(f"standard output: cannot write: {error.strerror}") from error


def note(*lines: str) -> None:
    print(*lines, sep="\n", file=sys.stderr)


def show(arguments: argparse.Namespace, found: Any, words: str | Callable[[Any], str]) -> None:
    """A result, or a dict, in words or as a line of JSON."""
    if arguments.json:
        say(json.dumps(found if isinstance(found, dict) else found.to_dict()))
    else:
        say(words if isinstance(words, str) else words(found))


def remark(arguments: argparse.Namespace, *lines: str) -> None:
    """Words beside the results, which --json keeps off standard output."""
    (note if arguments.json else say)(*lines)


def announce(arguments: argparse.Namespace, what: str, path: object) -> None:
    """Say where a file went."""
    from fastmargin.report.wording import printable

    remark(arguments, f"  {what}: {printable(str(path))}")


def complain(error: Exception, about: str | None = None) -> None:
    from fastmargin.report.wording import printable
    from fastmargin.service.failures import describe

    message = describe(error).message
    if not isinstance(error, FastMarginError | MemoryError):
        message = f"unexpected {message} (`python -X dev -m fastmargin` shows where)"
    if about is not None and not message.startswith(about):
        message = f"{about}: {message}"
    lines = map(printable, message.split("\n  "))  # several problems come one to a line
    note("fastmargin: error: " + "\n  ".join(lines))


def list_failures(failed: list[str], total: int, nouns: str, most: int = 20) -> None:
    """Again, since their own lines may be thousands back."""
    from fastmargin.report.wording import printable

    note(f"fastmargin: {len(failed)} of {total} {nouns} failed:")
    note(*(f"  {printable(name)}" for name in failed[:most]))
    if len(failed) > most:
        note(f"  and {len(failed) - most} more")
