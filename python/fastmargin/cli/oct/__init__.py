"""OCT volumes: attenuation imaging and tissue classification."""

import argparse

from fastmargin.cli.common import add_commands
from fastmargin.cli.oct import attenuation, calibrate, classify, demo, enface, evaluate, train


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_commands(parser, attenuation, calibrate, enface, train, evaluate, classify, demo)
