"""A command's work on each of several inputs. One's failure does not stop the others."""

import argparse
import os
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any, TypeVar

from fastmargin.cli.common.options import add_ignore, require_input
from fastmargin.cli.common.parsing import add_check
from fastmargin.cli.common.printing import UnprintableError, complain, list_failures
from fastmargin.errors import InputError

Input = TypeVar("Input")
Worker = TypeVar("Worker")

# A table for training may state these for each row. Passing over one could change a result.
_ROW_OPTIONS = ("pixel_size_um", "ducts", "duct_threshold")


def add_images(parser: argparse.ArgumentParser, what: str) -> None:
    parser.add_argument(
        "images",
        nargs="+",
        metavar="IMAGE",
        help=f"{what}, a folder of them, or a CSV or xlsx table with a column named file",
    )
    add_ignore(parser)
    add_check(parser, _require_no_row_options)


def _require_no_row_options(arguments: argparse.Namespace) -> None:
    from fastmargin.io.tables import SUFFIXES, read_table

    unsaid = [name for name in _ROW_OPTIONS if getattr(arguments, name, "") in (None, "auto")]
    for table in (name for name in arguments.images if Path(name).suffix.lower() in SUFFIXES):
        for row in read_table(table, ["file"], unsaid):
            if stated := [name for name in unsaid if row.cells[name]]:
                option = "--" + stated[0].replace("_", "-")
                raise row.error(f"the column {stated[0]} is read only in training; give {option}")


def listed_images(arguments: argparse.Namespace) -> list[str | InputError]:
    """The files that were named, with those of each folder and table; or why one is not there."""
    from fastmargin.service.listing import list_slides

    return [each.problem or each.path for each in list_slides(arguments.images, arguments.ignore)]


def each_input(
    arguments: argparse.Namespace,
    inputs: Sequence[Input | InputError],
    nouns: str,
    require_room: Callable[..., object],
    open_worker: Callable[[], AbstractContextManager[Worker]],
    work: Callable[[Worker, Input], object],
    path_of: Callable[[Any], str] = os.fspath,
) -> int:
    """The exit status. Each input, and the room for its report, is checked before any work."""
    failed = []

    def succeeds(step: Callable[[Input], object], each: Input) -> bool:
        try:
            step(each)
        except (UnprintableError, BrokenPipeError):
            raise
        except Exception as error:
            complain(error, about=path_of(each))
            failed.append(path_of(each))
            return False
        return True

    def check(each: Input) -> None:
        require_input(path_of(each))
        if arguments.output is not None:
            require_room(each, arguments.output, overwrite=arguments.overwrite)

    ready = []
    for each in inputs:
        if isinstance(each, InputError):
            complain(each)
            failed.append(str(each))
        elif succeeds(check, each):
            ready.append(each)
    if ready:
        with open_worker() as worker:
            for each in ready:
                succeeds(lambda each: work(worker, each), each)
    if failed and len(inputs) > 1:
        list_failures(failed, len(inputs), nouns)
    return 1 if failed else 0
