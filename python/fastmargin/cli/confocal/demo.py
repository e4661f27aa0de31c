"""Fit a tree to synthetic sites, validate it, and classify an unseen mosaic."""

import argparse

import fastmargin as fm
from fastmargin.cli import common
from fastmargin.cli.confocal import options

_MOSAIC = [
    ["adipose", "fibrous", "duct", "fibrous"],
    ["fibrous", "cribriform", "invasive", "adipose"],
    ["duct", "fibrous", "invasive", "fibrous"],
]


def add_arguments(parser: argparse.ArgumentParser) -> None:
    common.add_demo(parser, "fastmargin-confocal-demo")
    common.add_threads(parser)


def run(arguments: argparse.Namespace) -> None:
    from fastmargin.confocal import synthetic

    folder, threads, report = arguments.output, arguments.threads, fm.report.confocal
    options.limit_threads(arguments)
    common.note("Generating synthetic sites, and training on them...")
    table = synthetic.write_cohort(folder)
    found = fm.confocal.evaluate(table, synthetic=True, threads=threads, progress=True)
    common.deliver(
        arguments,
        found,
        report.summarize_evaluation,
        report.write_evaluation,
        "synthetic-evaluation",
    )

    model = fm.confocal.train(table, synthetic=True, threads=threads, progress=True)
    model.save(path := folder / "synthetic-confocal.fmm")
    common.remark(arguments, "")
    common.show_model(arguments, model, path, report.summarize_training)

    mosaic = folder / "synthetic-mosaic.tif"
    synthetic.write_image(mosaic, synthetic.synthetic_mosaic(_MOSAIC, seed=100))
    result = fm.confocal.classify(mosaic, model, threads=threads)
    common.remark(arguments, "")
    common.deliver(arguments, result, report.summarize, report.write_report)
