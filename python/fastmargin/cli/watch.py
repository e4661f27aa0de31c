"""Classify each slide that a scanner writes into a folder."""

import argparse
import signal
import sys

from fastmargin.cli import classify, common


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", metavar="FOLDER", help="watched with its subfolders")
    parser.add_argument(
        "-o", "--output", required=True, metavar="DIR", help="where the reports and failures go"
    )
    parser.add_argument("--json", action="store_true", help="print one JSON object for each slide")
    parser.add_argument("--once", action="store_true", help="exit when nothing is left to do")
    parser.add_argument(
        "--settle",
        type=float,
        default=2.0,
        metavar="SECONDS",
        help="how long a file must be unchanged before it is read (default: %(default)g)",
    )
    parser.add_argument(
        "--patience",
        type=float,
        default=10.0,
        metavar="SECONDS",
        help="how long after a failure a file is tried again (default: %(default)g)",
    )
    classify.add_ignore_option(parser)
    common.add_slide_options(parser)
    common.add_classifier_options(parser)


def run(arguments: argparse.Namespace) -> int:
    # The watcher may be stopped at any moment, so SIGTERM can do as Ctrl-C does.
    previous = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        return _watch(arguments)
    except KeyboardInterrupt:
        if arguments.once:
            raise
        return 0
    finally:
        signal.signal(signal.SIGTERM, previous)


def _watch(arguments: argparse.Namespace) -> int:
    from fastmargin.report.wording import printable
    from fastmargin.service.watch import Watcher

    with (
        common.open_classifier(arguments) as classifier,
        Watcher(
            classifier,
            arguments.folder,
            arguments.output,
            settle_s=arguments.settle,
            patience_s=arguments.patience,
            ignore=arguments.ignore,
            **common.slide_options(arguments),
        ) as watcher,
    ):
        print(f"Watching {printable(arguments.folder)}", file=sys.stderr)
        for outcome in watcher.run(until_idle=arguments.once):
            classify.show_outcome(outcome, as_json=arguments.json)
        if not watcher.complete:
            print("fastmargin: not every file has a verdict", file=sys.stderr)
        return 0 if watcher.complete else 1
