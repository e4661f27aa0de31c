"""Compare a model's nuclei with masks."""

import argparse

from fastmargin.cli.batch import say
from fastmargin.cli.her2.nuclei.detect import add_detector_options, detector_options


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("table", metavar="LABELS.csv", help="columns file and mask")
    add_detector_options(parser)


def run(arguments: argparse.Namespace) -> int:
    from fastmargin.her2.nuclei import evaluate_nuclei
    from fastmargin.report.her2.nuclei import agreement

    say(agreement(evaluate_nuclei(arguments.table, arguments.model, **detector_options(arguments))))
    return 0
