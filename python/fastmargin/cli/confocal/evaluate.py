"""Rank the parameters, and cross-validate the trees by site and by patient."""

import argparse

import fastmargin as fm
from fastmargin.cli import common
from fastmargin.cli.confocal import options
from fastmargin.confocal.settings import Settings


def add_arguments(parser: argparse.ArgumentParser) -> None:
    common.add_table(parser, options.COLUMNS)
    common.add_study_output(parser)
    common.add_folds(parser, "5")
    common.add_seed(parser)
    options.add_study(parser)
    common.add_settings(parser, "settings", Settings)


def run(arguments: argparse.Namespace) -> None:
    options.limit_threads(arguments)
    write = fm.report.confocal.write_evaluation
    common.study(arguments, fm.confocal.evaluate, summarize_evaluation, write)


def summarize_evaluation(found: "fm.confocal.Evaluation") -> str:
    from fastmargin.report.confocal.sentences import evaluation_lines

    return "\n".join(evaluation_lines(found))
