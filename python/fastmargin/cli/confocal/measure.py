"""Measure each image's nuclei and ducts."""

import argparse

import fastmargin as fm
from fastmargin.cli import common
from fastmargin.cli.confocal import options
from fastmargin.confocal.settings import Settings


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_images(parser)
    common.add_settings(parser, "settings", Settings)


def run(arguments: argparse.Namespace) -> int:
    return options.each_image(arguments, fm.confocal.measure)
