"""Train and test all three models on a synthetic cohort."""

import argparse
import sys
from pathlib import Path

import fastmargin as fm
from fastmargin.cli import common
from fastmargin.cli.batch import say


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "-o",
        "--output",
        type=Path,
        default="fastmargin-dce-demo",
        metavar="DIR",
        help="where its 190 MB of files go, all named synthetic* (default: %(default)s)",
    )
    common.add_compute_options(parser)


def run(arguments: argparse.Namespace) -> int:
    from fastmargin.report import dce as report

    print("Generating synthetic studies, and training narrow models on them...", file=sys.stderr)
    folder = arguments.output
    demo = fm.dce.demo(folder, **common.compute_options(arguments))
    say(report.summarize_evaluation(demo.evaluation))
    page = report.write_evaluation(demo.evaluation, folder / "synthetic-evaluation", overwrite=True)
    common.announce("Report", page)
    for result, model in zip(demo.results, demo.models.values(), strict=True):
        say("", report.summarize(result))
        common.announce("Model", model)
        page = report.write_report(result, folder, overwrite=True) / "report.html"
        common.announce("Report", page)
    return 0
