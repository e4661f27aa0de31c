"""Fit a tree to a table of labelled sites."""

import argparse

import fastmargin as fm
from fastmargin.cli import common
from fastmargin.cli.confocal import options
from fastmargin.confocal.settings import Settings


def add_arguments(parser: argparse.ArgumentParser) -> None:
    common.add_table(parser, options.COLUMNS)
    common.add_model_output(parser)
    options.add_study(parser)
    common.add_settings(parser, "settings, stored in the model", Settings)


def run(arguments: argparse.Namespace) -> None:
    options.limit_threads(arguments)
    common.train(arguments, fm.confocal.train, fm.report.confocal.summarize_training)
