"""Write a model with its networks' weights, to run where there is no network."""

import argparse

from fastmargin.cli import common


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", metavar="MODEL", help="a .fmm file from `fastmargin train`")
    common.add_model_output(parser)
    common.add_weights_option(parser)


def run(arguments: argparse.Namespace) -> int:
    from fastmargin.duv.model import Model
    from fastmargin.io.atomic import require_writable

    require_writable(arguments.output, overwrite=arguments.overwrite)
    Model.load(arguments.model).with_weights(*arguments.weights).packed().save(arguments.output)
    common.announce("Model", arguments.output)
    return 0
