"""Cross-validate the method on labelled slides, by patient."""

import argparse

import fastmargin as fm
from fastmargin.cli import common, study


def add_arguments(parser: argparse.ArgumentParser) -> None:
    common.add_table(parser, study.COLUMNS)
    common.add_study_output(parser)
    parser.add_argument(
        "--whole-image",
        action="store_true",
        help="also compare the feature network fine-tuned on whole images; slow without a GPU",
    )
    parser.add_argument(
        "--epochs",
        type=common.number(int, 1),
        metavar="N",
        help="the most epochs of that fine-tuning (default: 100)",
    )
    study.add_study_options(parser)


def run(arguments: argparse.Namespace) -> None:
    report = fm.report.duv
    common.study(arguments, fm.duv.evaluate, report.summarize_evaluation, report.write_evaluation)
