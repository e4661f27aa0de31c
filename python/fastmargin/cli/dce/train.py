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
    parser.add_argument("-o", "--output", required=True, metavar="FILE", help="the .fmm to write")
    parser.add_argument("--overwrite", action="store_true", help="replace that file if it exists")
    add_training_options(parser)
    parser.epilog = "If it is stopped, the same command resumes from FILE.checkpoints."


def run(arguments: argparse.Namespace) -> int:
    from fastmargin.io.atomic import require_writable

    require_writable(arguments.output, overwrite=arguments.overwrite)
    from fastmargin.learning.checkpoints import discard
    from fastmargin.report.dce.wording import summarize_training

    checkpoints = f"{arguments.output}.checkpoints"
    model = fm.dce.train(arguments.table, checkpoints=checkpoints, **training_options(arguments))
    model.save(arguments.output)
    discard(checkpoints)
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
