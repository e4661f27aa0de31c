"""Say whether each slide shows cancer."""

import argparse
import functools
import sys
from typing import TYPE_CHECKING

from fastmargin.cli import common

if TYPE_CHECKING:
    from fastmargin.service.outcomes import Outcome
    from fastmargin.service.summary import Summary

_FAILURES_LISTED = 20


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "images",
        nargs="+",
        metavar="IMAGE",
        help="a slide, a folder of slides, or a CSV or xlsx table with a column named file",
    )
    parser.add_argument(
        "-o",
        "--output",
        metavar="DIR",
        help="write reports and summary.csv under DIR; the same command again does what is left",
    )
    parser.add_argument(
        "--no-reports", action="store_true", help="write only summary.csv there, which is faster"
    )
    parser.add_argument(
        "--overwrite",
        action="store_true",
        help="replace results that are of another file, model or options, or were edited",
    )
    parser.add_argument("--json", action="store_true", help="print one JSON object for each slide")
    parser.add_argument(
        "--scheduler", metavar="ADDRESS", help="run on the workers of this Dask scheduler"
    )
    add_ignore_option(parser)
    common.add_slide_options(parser)
    common.add_classifier_options(parser)


def add_ignore_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--ignore",
        action="append",
        default=[],
        metavar="PATTERN",
        help="names of files or folders to pass over, such as '*_label.jpg'; repeatable",
    )


def run(arguments: argparse.Namespace) -> int:
    from fastmargin.duv.model import Model
    from fastmargin.service.cohort import classify_cohort

    model = Model.of(arguments.model)
    summary = classify_cohort(
        arguments.images,
        model.with_weights(*arguments.weights) if arguments.weights else model,
        arguments.output,
        reports=not arguments.no_reports,
        overwrite=arguments.overwrite,
        scheduler=arguments.scheduler,
        ignore=arguments.ignore,
        progress=True,
        on_slide=functools.partial(show_outcome, as_json=arguments.json),
        gpu_memory_mb=arguments.gpu_memory_mb,
        **common.slide_options(arguments),
        **common.compute_options(arguments),
    )
    if len(summary.rows) > 1 or summary.reused:
        _close(summary, aside=arguments.json)
    if summary.table:
        common.announce("Summary", summary.table, aside=arguments.json)
    return 1 if summary.failures else 0


def show_outcome(outcome: "Outcome", *, as_json: bool) -> None:
    from fastmargin.service.outcomes import Failed

    if isinstance(outcome, Failed):
        common.complain(outcome.error, about=str(outcome.path))
        return
    common.show(outcome.result, as_json=as_json)
    if outcome.folder:
        common.announce("Report", outcome.folder / "report.html", aside=as_json)
    if outcome.unsaved:
        common.complain(outcome.unsaved, about=str(outcome.path))


def _close(summary: "Summary", *, aside: bool) -> None:
    """The failures again, since their own lines may be thousands back, and then the count."""
    from fastmargin.report.wording import printable

    if failures := summary.failures:
        lines = [f"fastmargin: {len(failures)} of {len(summary.rows)} slides failed:"]
        lines += [printable(row.file) for row in failures[:_FAILURES_LISTED]]
        if len(failures) > _FAILURES_LISTED:
            lines.append(f"and {len(failures) - _FAILURES_LISTED} more")
        print(*lines, sep="\n  ", file=sys.stderr)
    print(summary, file=sys.stderr if aside else sys.stdout)
