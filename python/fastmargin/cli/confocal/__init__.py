"""Measure nuclei and ducts in confocal fluorescence images, and classify them."""

import argparse

from fastmargin.cli.common import add_commands
from fastmargin.cli.confocal import classify, demo, evaluate, measure, train, tune


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_commands(parser, measure, classify, train, evaluate, tune, demo)
