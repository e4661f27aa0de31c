"""Train a model on labelled slides or patches."""

import argparse

import fastmargin as fm
from fastmargin.cli import common, study


def add_arguments(parser: argparse.ArgumentParser) -> None:
    common.add_table(parser, study.COLUMNS)
    common.add_model_output(parser)
    study.add_study_options(parser)


def run(arguments: argparse.Namespace) -> None:

    common.train(arguments, fm.duv.train, fm.report.duv.summarize_training)
