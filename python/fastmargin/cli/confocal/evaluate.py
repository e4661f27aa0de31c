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
    work, report = fm.confocal.evaluate, fm.report.confocal
    common.study(arguments, work, report.summarize_evaluation, report.write_evaluation)
