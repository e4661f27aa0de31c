"""Train on synthetic specimens, and classify an unseen one."""

import argparse
import sys
from pathlib import Path

import fastmargin as fm
from fastmargin.cli import common, train

IMPORTANCE_NETWORK = "densenet121.ra_in1k"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "-o",
        "--output",
        type=Path,
        default="fastmargin-demo",
        metavar="DIR",
        help="where its files go, all named synthetic* (default: %(default)s)",
    )
    common.add_compute_options(parser)


def run(arguments: argparse.Namespace) -> int:
    from fastmargin.duv import synthetic_cohort

    folder, compute = arguments.output, common.compute_options(arguments)
    print("Generating synthetic specimens...", file=sys.stderr)
    table, unseen = synthetic_cohort.write_demo(folder)
    model = fm.duv.train(
        table,
        importance_network=IMPORTANCE_NETWORK,
        synthetic=True,
        cache=False,
        progress=True,
        **compute,
    )
    model.save(folder / "synthetic.fmm")
    train.describe(model, folder / "synthetic.fmm")

    with fm.Classifier(folder / "synthetic.fmm", **compute) as classifier:
        result = classifier.classify(unseen, pixel_size_um=synthetic_cohort.PIXEL_SIZE_UM)
    print(f"\n{fm.report.summarize(result)}")
    results = fm.report.write_report(result, unseen, folder, overwrite=True)
    common.announce("Overlay", results / "overlay.png")
    common.announce("Report", results / "report.html")
    return 0
