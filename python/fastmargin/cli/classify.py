"""Say whether each slide shows cancer."""

import argparse
import functools
from typing import TYPE_CHECKING

import fastmargin as fm
from fastmargin.cli import common

if TYPE_CHECKING:
    from fastmargin.service.outcomes import Outcome


def add_arguments(parser: argparse.ArgumentParser) -> None:
    common.add_images(parser, "a slide")
    common.add_report_output(parser)
    parser.add_argument(
        "--no-reports", action="store_true", help="write only DIR/summary.csv, which is faster"
    )
    common.add_channels(parser)
    common.add_pixel_size(parser)
    common.add_scheduler(common.add_classifier(parser))
    parser.epilog = (
        "With -o, the same command again does what is left. --overwrite is needed only where "
        "results are of another file, model or options, or were edited."
    )


def run(arguments: argparse.Namespace) -> int:
    from fastmargin.service.cohort import classify_cohort

    summary = classify_cohort(
        arguments.images,
        common.load_model(arguments),
        arguments.output,
        reports=not arguments.no_reports,
        overwrite=arguments.overwrite,
        ignore=arguments.ignore,
        progress=True,
        on_slide=functools.partial(show_outcome, arguments),
        **common.keywords(arguments, "model", "weights", "no_reports"),
    )
    if len(summary.rows) > 1 or summary.reused:
        if summary.failures:
            failed = [row.file for row in summary.failures]
            common.list_failures(failed, len(summary.rows), "slides")
        common.remark(arguments, str(summary))
    if summary.table:
        common.announce(arguments, "Summary", summary.table)
    return 1 if summary.failures else 0


def show_outcome(arguments: argparse.Namespace, outcome: "Outcome") -> None:
    from fastmargin.service.outcomes import Failed

    if isinstance(outcome, Failed):
        common.complain(outcome.error, about=str(outcome.path))
        return
    common.show(arguments, outcome.result, fm.report.summarize)
    if outcome.folder:
        common.announce(arguments, "Report", outcome.folder / "report.html")
    if outcome.unsaved:
        common.complain(outcome.unsaved, about=str(outcome.path))
