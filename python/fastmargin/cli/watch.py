"""Classify each slide that a scanner writes into a folder."""

import argparse
import contextlib
from pathlib import Path

from fastmargin.cli import classify, common
from fastmargin.errors import InputError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", metavar="FOLDER", help="watched with its subfolders")
    common.add_ignore(parser)
    common.add_output(parser, "DIR", "where the reports and failures go", required=True)
    common.add_json(parser)
    parser.add_argument("--once", action="store_true", help="exit when nothing is left to do")
    for name, meaning in {
        "--settle-s": "how long a file must be unchanged before it is read (default: 2)",
        "--patience-s": "how long after a failure a file is tried again (default: 10)",
    }.items():
        parser.add_argument(name, type=common.number(float, 0), metavar="S", help=meaning)
    common.add_channels(parser)
    common.add_pixel_size(parser)
    common.add_classifier(parser)


def run(arguments: argparse.Namespace) -> int:
    try:
        return _watch(arguments)
    except KeyboardInterrupt:  # that, or SIGTERM, is how a watcher is meant to end
        if arguments.once:
            raise
        return 0


def _watch(arguments: argparse.Namespace) -> int:
    from fastmargin.report.wording import printable

    if not Path(arguments.folder).is_dir():
        raise InputError(f"{arguments.folder}: there is no such folder")
    common.require_folder(arguments)
    options = common.reading(arguments) | common.only(arguments, "settle_s", "patience_s", "ignore")
    with common.open_classifier(arguments) as classifier, contextlib.ExitStack() as held:
        from fastmargin.service.watch import Watcher  # once the model is known to be good

        folders = arguments.folder, arguments.output
        watcher = held.enter_context(Watcher(classifier, *folders, **options))
        common.note(f"Watching {printable(arguments.folder)}")
        for outcome in watcher.run(until_idle=arguments.once):
            classify.show_outcome(arguments, outcome)
        if not watcher.complete:
            common.note("fastmargin: not every file has a verdict")
        return 0 if watcher.complete else 1
