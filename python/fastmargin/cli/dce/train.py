"""Train one of the three models on a table of studies and their masks."""

import argparse
from collections.abc import Collection

import fastmargin as fm
from fastmargin.cli import common
from fastmargin.cli.dce import prepare
from fastmargin.dce.settings import Schedule, Settings


def add_arguments(parser: argparse.ArgumentParser) -> None:
    common.add_table(parser, prepare.COLUMNS)
    common.add_model_output(parser, resumes=True)
    add_training(parser)


def run(arguments: argparse.Namespace) -> None:
    common.train(arguments, fm.dce.train, fm.report.dce.summarize_training)


def add_training(parser: argparse.ArgumentParser, but: Collection[str] = ()) -> None:
    prepare.add_preparation(parser)
    common.add_settings(parser, "settings, stored in the model", Settings, but)
    common.add_settings(parser, "training", Schedule)
    common.add_training_computing(parser)
