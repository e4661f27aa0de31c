"""Train on synthetic images, and score and explain an unseen synthetic slide."""

import argparse
import sys
from pathlib import Path

import fastmargin as fm
from fastmargin.cli import common
from fastmargin.cli.her2 import train


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "-o",
        "--output",
        type=Path,
        default="fastmargin-her2-demo",
        metavar="DIR",
        help="where its 70 MB of files go, all named synthetic* (default: %(default)s)",
    )
    common.add_compute_options(parser)


def run(arguments: argparse.Namespace) -> int:
    from fastmargin.report import her2 as report

    print("Drawing synthetic images, and training on them...", file=sys.stderr)
    demo = fm.her2.demo(arguments.output, **common.compute_options(arguments))
    train.describe(demo.model, demo.model_path)
    print(f"\n{report.summarize(demo.explanation)}")
    folder = report.write_report(demo.explanation, arguments.output, overwrite=True)
    common.announce("Report", folder / "report.html")
    print("\n{} of {} unseen synthetic tiles got the score drawn.".format(*demo.agreement))
    return 0
