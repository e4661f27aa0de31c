"""Train and test scoring networks, on the data's test split or in folds; or test a trained one."""

import argparse

import fastmargin as fm
from fastmargin.cli import common
from fastmargin.cli.her2 import train
from fastmargin.her2.settings import PROPOSED, VARIANTS


def add_arguments(parser: argparse.ArgumentParser) -> None:
    common.add_table(parser, train.COLUMNS)
    common.add_model(parser, "her2", ", to test it and train nothing")
    common.add_study_output(parser, resumes=True)
    common.add_folds(parser, "the data's own test split, or else 5")
    parser.add_argument(
        "--variant",
        nargs="+",
        choices=(*VARIANTS, "all"),
        metavar="NAME",
        help=f"all, or of the paper's networks: {', '.join(VARIANTS)} (default: {PROPOSED})",
    )
    train.add_training(parser)
    common.add_training_computing(parser)
    parser.epilog = f"--weights may be a folder of files named NETWORK.safetensors. {parser.epilog}"


def run(arguments: argparse.Namespace) -> None:
    more = {}
    if arguments.model is not None:
        allowed = "model", *common.reading(arguments), *common.computing(arguments)
        if given := common.keywords(arguments, *allowed):
            option = min(given).replace("_", "-")
            raise common.UsageError(f"--{option} is for training, not for --model")
        more["model"], arguments.resumes = fm.her2.Model.load(arguments.model), False
    work, report = fm.her2.evaluate_model if more else fm.her2.evaluate, fm.report.her2
    common.study(arguments, work, report.summarize_evaluation, report.write_evaluation, **more)
