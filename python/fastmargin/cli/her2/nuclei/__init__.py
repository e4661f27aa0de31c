"""Find and measure nuclei with StarDist, or train it on masks."""

import argparse

from fastmargin.cli.common import add_commands
from fastmargin.cli.her2.nuclei import detect, evaluate, train


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_commands(parser, detect, train, evaluate)
