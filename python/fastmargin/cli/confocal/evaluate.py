"""Rank the parameters, and cross-validate the trees by site and by patient."""

import argparse
import functools

import fastmargin as fm
from fastmargin.cli.confocal import options
from fastmargin.cli.settings import add_settings, given_settings
from fastmargin.confocal.settings import Settings


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_table(parser)
    options.add_outputs(parser)
    parser.add_argument("--folds", type=int, default=5, metavar="N", help="by patient (default: 5)")
    parser.add_argument("--seed", type=int, default=0, metavar="N", help="of folds and intervals")
    add_settings(parser, "settings", Settings)


def run(arguments: argparse.Namespace) -> int:
    from fastmargin.report.confocal import sentences, studies

    work = functools.partial(
        fm.confocal.evaluate,
        arguments.table,
        folds=arguments.folds,
        seed=arguments.seed,
        ducts=arguments.ducts,
        progress=True,
        **options.reading(arguments),
        **given_settings(arguments, Settings),
    )
    return options.study(
        arguments, "evaluation", work, sentences.evaluation_lines, studies.write_evaluation
    )
