"""Fit a tree to a table of labelled sites."""

import argparse

import fastmargin as fm
from fastmargin.cli import common
from fastmargin.cli.batch import say
from fastmargin.cli.confocal import options
from fastmargin.cli.settings import add_settings, given_settings
from fastmargin.confocal.settings import Settings


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_table(parser)
    common.add_model_output(parser)
    add_settings(parser, "settings, stored in the model", Settings)


def run(arguments: argparse.Namespace) -> int:
    from fastmargin.io.atomic import require_writable
    from fastmargin.report.confocal.sentences import tree_lines

    require_writable(arguments.output, overwrite=arguments.overwrite)
    model = fm.confocal.train(
        arguments.table,
        ducts=arguments.ducts,
        progress=True,
        **options.reading(arguments),
        **given_settings(arguments, Settings),
    )
    model.save(arguments.output)
    say(*tree_lines(model.tree))
    common.announce("Model", arguments.output)
    return 0
