"""Cross-validate tissue classifiers by patient, and compare them."""

import argparse
import json
from pathlib import Path

import fastmargin as fm
from fastmargin.cli import common
from fastmargin.cli.oct import train
from fastmargin.oct.tissue.settings import CHANNELS, COMPARED


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "-o", "--output", required=True, type=Path, metavar="DIR", help="where the report goes"
    )
    parser.add_argument("--overwrite", action="store_true", help="replace an earlier report")
    parser.add_argument("--json", action="store_true", help="print the evaluation as JSON")
    parser.add_argument("--folds", type=int, default=10, metavar="N", help="10 by default")
    parser.add_argument(
        "--inputs",
        nargs="+",
        choices=CHANNELS,
        default=COMPARED,
        help=f"what each network sees (default: {' '.join(COMPARED)})",
    )
    train.add_training_options(parser, but=("inputs",))
    parser.epilog = "If it is stopped, the same command resumes from DIR/checkpoints."


def run(arguments: argparse.Namespace) -> int:
    from fastmargin.learning.checkpoints import discard
    from fastmargin.report.oct import evaluation as report

    folder, checkpoints = arguments.output, arguments.output / "checkpoints"
    report.require_room(folder, overwrite=arguments.overwrite)
    evaluation = fm.oct.evaluate(
        arguments.table,
        folds=arguments.folds,
        checkpoints=checkpoints,
        **train.training_options(arguments),
    )
    page = report.write_evaluation(evaluation, folder, overwrite=arguments.overwrite)
    discard(checkpoints)
    print(
        json.dumps(evaluation.to_dict())
        if arguments.json
        else report.summarize_evaluation(evaluation)
    )
    common.announce("Report", page, aside=arguments.json)
    return 0
