"""Say whether each site, or each 750 µm field of a mosaic, shows cancer."""

import argparse
import functools

import fastmargin as fm
from fastmargin.cli.confocal import options


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_images(parser)
    parser.add_argument(
        "-m",
        "--model",
        metavar="FILE",
        help="a .fmm file from `fastmargin confocal train`; by default the published tree, which "
        "is valid only for its paper's staining and optics",
    )


def run(arguments: argparse.Namespace) -> int:
    from fastmargin.confocal.model import Model

    work = functools.partial(fm.confocal.classify, model=Model.of(arguments.model))
    return options.each_image(arguments, work)
