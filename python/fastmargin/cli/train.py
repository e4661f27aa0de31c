"""Train a model on labelled slides or patches."""

import argparse

import fastmargin as fm
from fastmargin.cli import common, study


def add_arguments(parser: argparse.ArgumentParser) -> None:
    common.add_model_output(parser)
    study.add_study_options(parser)


def run(arguments: argparse.Namespace) -> int:
    from fastmargin.io.atomic import require_writable

    require_writable(arguments.output, overwrite=arguments.overwrite)
    model = fm.duv.train(arguments.table, **study.study_options(arguments))
    model.save(arguments.output)
    describe(model, arguments.output)
    return 0


def describe(model: "fm.Model", path: object) -> None:
    from fastmargin.report.evaluation import summarize_training

    print(summarize_training(model))
    common.announce("Model", path)
