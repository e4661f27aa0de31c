"""HER2 scores from H&E images, their Grad-CAM maps, and nuclei."""

import argparse

from fastmargin.cli.common import add_commands
from fastmargin.cli.her2 import demo, evaluate, explain, nuclei, score, train


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_commands(parser, train, evaluate, score, explain, nuclei, demo)
