"""Breast DCE-MRI: whether DCIS will be upgraded to invasive cancer."""

import argparse

from fastmargin.cli.common import add_commands
from fastmargin.cli.dce import demo, evaluate, predict, prepare, train


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_commands(parser, prepare, train, evaluate, predict, demo)
