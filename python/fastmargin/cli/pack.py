"""Write a model with its networks' weights, to run where there is no network."""

import argparse

from fastmargin.cli import common


def add_arguments(parser: argparse.ArgumentParser) -> None:
    common.add_model(parser)
    common.add_weights(parser, of_model=True)
    common.add_model_output(parser)


def run(arguments: argparse.Namespace) -> None:
    model = common.load_model(arguments).packed()
    model.save(arguments.output)
    common.show_model(arguments, model, arguments.output, lambda _: "Packed with its weights.")
