"""Cross-validate tissue classifiers by patient, and compare them."""

import argparse

import fastmargin as fm
from fastmargin.cli import common
from fastmargin.cli.oct import options
from fastmargin.oct.tissue.settings import CHANNELS, COMPARED


def add_arguments(parser: argparse.ArgumentParser) -> None:
    common.add_table(parser, options.COLUMNS)
    common.add_study_output(parser, resumes=True)
    common.add_folds(parser, "10")
    parser.add_argument(
        "--inputs",
        nargs="+",
        choices=CHANNELS,
        metavar="NAME",
        help=f"what each network sees, of {', '.join(CHANNELS)} (default: {' '.join(COMPARED)})",
    )
    options.add_training(parser, but=("inputs",))


def run(arguments: argparse.Namespace) -> None:
    report = fm.report.oct
    common.study(arguments, fm.oct.evaluate, report.summarize_evaluation, report.write_evaluation)
