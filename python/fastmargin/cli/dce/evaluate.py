"""Train and test the models on the same splits by patient, and compare them."""

import argparse

import fastmargin as fm
from fastmargin.cli import common
from fastmargin.cli.dce import prepare, train
from fastmargin.dce.settings import NETWORKS


def add_arguments(parser: argparse.ArgumentParser) -> None:
    common.add_table(parser, prepare.COLUMNS)
    common.add_study_output(parser, resumes=True)
    common.add_folds(parser, "the table's column split, or else 5")
    parser.add_argument(
        "--network",
        nargs="+",
        choices=NETWORKS,
        metavar="NAME",
        help=f"the models to compare, of {', '.join(NETWORKS)} (default: all)",
    )
    train.add_training(parser, but=("network",))


def run(arguments: argparse.Namespace) -> None:
    report = fm.report.dce
    common.study(arguments, fm.dce.evaluate, report.summarize_evaluation, report.write_evaluation)
