"""Train and test scoring networks, on the data's test split or in folds; or test a trained one."""

import argparse
import json
from pathlib import Path

import fastmargin as fm
from fastmargin.cli import common
from fastmargin.cli.her2 import train
from fastmargin.errors import InputError
from fastmargin.her2.settings import PROPOSED, VARIANTS


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "-o", "--output", required=True, type=Path, metavar="DIR", help="where the report goes"
    )
    parser.add_argument("--overwrite", action="store_true", help="replace an earlier report")
    parser.add_argument("--json", action="store_true", help="print the evaluation as JSON")
    parser.add_argument("-m", "--model", metavar="FILE", help="test this .fmm, and train nothing")
    parser.add_argument(
        "--folds", type=int, metavar="N", help="5 by default, for data with no test split"
    )
    parser.add_argument(
        "--variants",
        nargs="+",
        choices=(*VARIANTS, "all"),
        metavar="NAME",
        help=f"all, or of the paper's networks: {', '.join(VARIANTS)} (the default)",
    )
    train.add_training_options(parser)
    parser.epilog = (
        "--weights may be a folder of files named NETWORK.safetensors. If it is stopped, the same "
        "command resumes from DIR/checkpoints."
    )


def run(arguments: argparse.Namespace) -> int:
    from fastmargin.learning.checkpoints import discard
    from fastmargin.report.her2 import evaluation as report

    folder, checkpoints = arguments.output, arguments.output / "checkpoints"
    options = train.training_options(arguments)
    report.require_room(folder, overwrite=arguments.overwrite)
    if arguments.model is None:
        evaluation = fm.her2.evaluate(
            arguments.source,
            variants=arguments.variants or PROPOSED,
            folds=arguments.folds,
            checkpoints=checkpoints,
            **options,
        )
    else:
        given = {*options, *(key for key in ("variants", "folds") if getattr(arguments, key))}
        if unused := sorted(given - {"pixel_size_um", "device", "precision", "threads"}):
            raise InputError(f"--{unused[0].replace('_', '-')} is for training, not for --model")
        evaluation = fm.her2.evaluate_model(arguments.source, arguments.model, **options)
    page = report.write_evaluation(evaluation, folder, overwrite=arguments.overwrite)
    if arguments.model is None:
        discard(checkpoints)
    summary = report.summarize_evaluation
    print(json.dumps(evaluation.to_dict()) if arguments.json else summary(evaluation))
    common.announce("Report", page, aside=arguments.json)
    return 0
