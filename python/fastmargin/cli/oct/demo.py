"""Train on a synthetic cohort, and classify two unseen specimens."""

import argparse
import sys
from pathlib import Path

import fastmargin as fm
from fastmargin.cli import common
from fastmargin.cli.oct import train


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "-o",
        "--output",
        type=Path,
        default="fastmargin-oct-demo",
        metavar="DIR",
        help="where its 220 MB of files go, all named synthetic* (default: %(default)s)",
    )
    common.add_compute_options(parser)


def run(arguments: argparse.Namespace) -> int:
    from fastmargin.report import oct as report

    print("Generating synthetic specimens, and training on them...", file=sys.stderr)
    demo = fm.oct.demo(arguments.output, **common.compute_options(arguments))
    train.describe(demo.model, demo.model_path)
    for result in demo.results:
        print(f"\n{report.summarize(result)}")
        folder = report.write_report(result, arguments.output, overwrite=True)
        common.announce("Report", folder / "report.html")
    print("\n{} of {} unseen synthetic sub-images got the class drawn.".format(*demo.agreement))
    spacing = " ".join(f"{step:g}" for step in demo.model.scanner.voxel_um)
    print(f"Other commands read these volumes with: --voxel-um {spacing} --scale db --axes yxz")
    return 0
