"""Fit a tree to synthetic sites, validate it, and classify an unseen mosaic."""

import argparse
import sys
from pathlib import Path

import fastmargin as fm
from fastmargin.cli import common
from fastmargin.cli.batch import say

_MOSAIC = [
    ["adipose", "fibrous", "duct", "fibrous"],
    ["fibrous", "cribriform", "invasive", "adipose"],
    ["duct", "fibrous", "invasive", "fibrous"],
]


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "-o",
        "--output",
        type=Path,
        default="fastmargin-confocal-demo",
        metavar="DIR",
        help="where its files go, all named synthetic* (default: %(default)s)",
    )
    parser.add_argument("--threads", type=int, metavar="N", help="by default, all cores")


def run(arguments: argparse.Namespace) -> int:
    from fastmargin.confocal import synthetic
    from fastmargin.report.confocal import sentences, studies, write_report

    folder, threads = arguments.output, arguments.threads
    print("Generating synthetic sites...", file=sys.stderr)
    table = synthetic.write_cohort(folder)
    evaluation = fm.confocal.evaluate(table, synthetic=True, threads=threads, progress=True)
    say(*sentences.evaluation_lines(evaluation))
    report = studies.write_evaluation(evaluation, folder, overwrite=True)
    common.announce("Report", report / "report.html")

    model = fm.confocal.train(table, synthetic=True, threads=threads, progress=True)
    model.save(folder / "synthetic-confocal.fmm")
    say("", *sentences.tree_lines(model.tree))
    common.announce("Model", folder / "synthetic-confocal.fmm")

    mosaic = folder / "synthetic-mosaic.tif"
    synthetic.write_image(mosaic, synthetic.synthetic_mosaic(_MOSAIC, seed=100))
    result = fm.confocal.classify(mosaic, model, threads=threads)
    say("", sentences.summarize(result))
    common.announce("Report", write_report(result, folder, overwrite=True) / "report.html")
    return 0
