"""Train one of the three models on a table of studies and their masks."""

import argparse
from collections.abc import Collection
from typing import Any

import fastmargin as fm
from fastmargin.cli import common
from fastmargin.cli.batch import say
from fastmargin.cli.dce import prepare
from fastmargin.cli.settings import add_settings, given_settings
from fastmargin.dce.settings import Preparation, Schedule, Settings


def add_arguments(parser: argparse.ArgumentParser) -> None:
    common.add_model_output(parser)
    add_training_options(parser)
    parser.epilog = "If it is stopped, the same command resumes from FILE.checkpoints."


def run(arguments: argparse.Namespace) -> int:
    with common.resumable(arguments) as checkpoints:
        options = training_options(arguments)
        model = fm.dce.train(arguments.table, checkpoints=checkpoints, **options)
        model.save(arguments.output)
    from fastmargin.report.dce.wording import summarize_training

    say(summarize_training(model))
    common.announce("Model", arguments.output)
    return 0


def add_training_options(parser: argparse.ArgumentParser, but: Collection[str] = ()) -> None:
    prepare.add_cohort_options(parser)
    add_settings(parser, "settings, stored in the model", Settings, but)
    add_settings(parser, "training", Schedule)
    common.add_training_compute_options(parser)


def training_options(arguments: argparse.Namespace) -> dict[str, Any]:
    own = {key: getattr(arguments, key) for key in ("cache", "device", "precision", "threads")}
    return own | given_settings(arguments, Preparation, Settings, Schedule)
