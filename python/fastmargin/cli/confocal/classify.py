"""Say whether each site, or each 750 µm field of a mosaic, shows cancer."""

import argparse

import fastmargin as fm
from fastmargin.cli import common
from fastmargin.cli.confocal import options


def add_arguments(parser: argparse.ArgumentParser) -> None:
    default = "; by default the published tree, valid only for its paper's staining and optics"
    common.add_model(parser, "confocal", default)
    options.add_images(parser)


def run(arguments: argparse.Namespace) -> int:
    model = fm.confocal.Model.of(arguments.model)
    return options.each_image(arguments, fm.confocal.classify, model=model)
