"""Fit the confocal function and the roll-off to a microsphere scan and mirror scans."""

import argparse
import contextlib

from fastmargin.cli import common
from fastmargin.cli.oct import options


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--microspheres", required=True, metavar="VOLUME", help="a scan of a dilute suspension"
    )
    parser.add_argument(
        "--mirrors",
        required=True,
        nargs="+",
        metavar="VOLUME",
        help="scans of a mirror, at three depths or more",
    )
    parser.add_argument("-o", "--output", required=True, metavar="FILE", help="the .json to write")
    parser.add_argument("--overwrite", action="store_true", help="replace that file if it exists")
    options.add_noise_option(parser)
    options.add_volume_options(parser)


def run(arguments: argparse.Namespace) -> int:
    from fastmargin.io.atomic import output_errors, require_writable
    from fastmargin.io.volumes import open_volume, require_distinct
    from fastmargin.oct.calibrating import calibrate

    paths = [arguments.microspheres, *arguments.mirrors]
    require_distinct(arguments.output, *paths)
    require_writable(arguments.output, overwrite=arguments.overwrite)
    with contextlib.ExitStack() as stack:
        suspension, *mirrors = (
            stack.enter_context(open_volume(path, **options.volume_options(arguments)))
            for path in paths
        )
        fitted = calibrate(suspension, mirrors, noise_db=arguments.noise_db)
    fitted.save(arguments.output, overwrite=arguments.overwrite)
    with output_errors("standard output"):
        print(
            f"In air, the focus is at {fitted.focus_um:.0f} um and the Rayleigh length is "
            f"{fitted.rayleigh_um:.0f} um. At 2 mm the roll-off leaves "
            f"{fitted.roll_off(2000):.0%} of the signal."
        )
        common.announce("Calibration", arguments.output)
    return 0
