"""Train and test the models on the same splits by patient, and compare them."""

import argparse
import json
from pathlib import Path

import fastmargin as fm
from fastmargin.cli import common
from fastmargin.cli.batch import say
from fastmargin.cli.dce import train
from fastmargin.dce.settings import NETWORKS


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "-o", "--output", required=True, type=Path, metavar="DIR", help="where the report goes"
    )
    parser.add_argument("--overwrite", action="store_true", help="replace an earlier report")
    parser.add_argument("--json", action="store_true", help="print the evaluation as JSON")
    parser.add_argument(
        "--folds", type=int, metavar="N", help="by default the table's column split, or else 5"
    )
    parser.add_argument(
        "--networks", nargs="+", choices=NETWORKS, default=tuple(NETWORKS), help="by default, all"
    )
    train.add_training_options(parser, but=("network",))
    parser.epilog = "If it is stopped, the same command resumes from DIR/checkpoints."


def run(arguments: argparse.Namespace) -> int:
    from fastmargin.learning.checkpoints import discard
    from fastmargin.report.dce import evaluation as report

    folder, checkpoints = arguments.output, arguments.output / "checkpoints"
    report.require_room(folder, overwrite=arguments.overwrite)
    found = fm.dce.evaluate(
        arguments.table,
        networks=arguments.networks,
        folds=arguments.folds,
        checkpoints=checkpoints,
        **train.training_options(arguments),
    )
    page = report.write_evaluation(found, folder, overwrite=arguments.overwrite)
    discard(checkpoints)
    say(json.dumps(found.to_dict()) if arguments.json else report.summarize_evaluation(found))
    common.announce("Report", page, aside=arguments.json)
    return 0
