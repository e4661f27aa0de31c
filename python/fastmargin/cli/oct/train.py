"""Train a tissue classifier on a table of volumes and their outlines."""

import argparse

import fastmargin as fm
from fastmargin.cli import common
from fastmargin.cli.oct import options


def add_arguments(parser: argparse.ArgumentParser) -> None:
    common.add_table(parser, options.COLUMNS)
    common.add_model_output(parser, resumes=True)
    options.add_training(parser)


def run(arguments: argparse.Namespace) -> None:
    common.train(arguments, fm.oct.train, fm.report.oct.summarize_training)
