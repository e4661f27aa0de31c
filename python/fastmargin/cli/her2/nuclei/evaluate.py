"""Compare a model's nuclei with masks."""

import argparse

from fastmargin.cli.batch import say
from fastmargin.cli.her2.nuclei.detect import add_detector_options, detector_options


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("table", metavar="LABELS.csv", help="columns file and mask")
    parser.add_argument(
        "--pixel-size-um", type=float, metavar="UM", help="in place of the files' own"
    )
    add_detector_options(parser)


def run(arguments: argparse.Namespace) -> int:
    from fastmargin.her2.nuclei import evaluate_nuclei
    from fastmargin.report.her2.nuclei import agreement

    options = detector_options(arguments) | {"pixel_size_um": arguments.pixel_size_um}
    say(agreement(evaluate_nuclei(arguments.table, arguments.model, **options)))
    return 0
