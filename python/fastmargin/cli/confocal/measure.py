"""Measure each image's nuclei and ducts."""

import argparse
import dataclasses
import functools

import fastmargin as fm
from fastmargin.cli.confocal import options
from fastmargin.cli.settings import add_settings, given_settings
from fastmargin.confocal.settings import Settings


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_images(parser)
    add_settings(parser, "settings", Settings)


def run(arguments: argparse.Namespace) -> int:
    settings = dataclasses.asdict(Settings(**given_settings(arguments, Settings)))
    return options.each_image(arguments, functools.partial(fm.confocal.measure, **settings))
