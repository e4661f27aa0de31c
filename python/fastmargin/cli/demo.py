"""Train on synthetic specimens, and classify an unseen one."""

import argparse

import fastmargin as fm
from fastmargin.cli import common

IMPORTANCE_NETWORK = "densenet121.ra_in1k"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    common.add_demo(parser, "fastmargin-demo")
    common.add_computing(parser)


def run(arguments: argparse.Namespace) -> None:
    from fastmargin.duv import synthetic_cohort

    folder, compute = arguments.output, common.computing(arguments)
    common.note("Generating synthetic specimens, and training on them...")
    table, unseen = synthetic_cohort.write_demo(folder)
    model = fm.duv.train(
        table,
        importance_network=IMPORTANCE_NETWORK,
        synthetic=True,
        cache=False,
        progress=True,
        **compute,
    )
    model.save(path := folder / "synthetic.fmm")
    common.show_model(arguments, model, path, fm.report.duv.summarize_training)

    with fm.Classifier(path, **compute) as classifier:
        result = classifier.classify(unseen, pixel_size_um=synthetic_cohort.PIXEL_SIZE_UM)
    common.remark(arguments, "")
    common.show(arguments, result, fm.report.summarize)
    results = fm.report.write_report(result, unseen, folder, overwrite=arguments.overwrite)
    common.announce(arguments, "Overlay", results / "overlay.png")
    common.announce(arguments, "Report", results / "report.html")
