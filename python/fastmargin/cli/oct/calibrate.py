"""Fit the confocal function and the roll-off to a microsphere scan and mirror scans."""

import argparse
import contextlib
import dataclasses

from fastmargin.cli import common
from fastmargin.cli.oct import options


def add_arguments(parser: argparse.ArgumentParser) -> None:
    for name, count, meaning in (
        ("--microspheres", None, "a scan of a dilute suspension"),
        ("--mirrors", "+", "scans of a mirror, at three depths or more"),
    ):
        common.add_input(parser, name, required=True, nargs=count, metavar="VOLUME", help=meaning)
    common.add_file_output(parser, ".json")
    options.add_reading(parser, calibration=False)
    common.add_threads(parser)


def run(arguments: argparse.Namespace) -> None:
    from fastmargin.io.volumes import open_volume, require_distinct
    from fastmargin.oct.calibrating import calibrate

    paths = [arguments.microspheres, *arguments.mirrors]
    require_distinct(arguments.output, *paths)
    with contextlib.ExitStack() as stack:
        suspension, *mirrors = (
            stack.enter_context(open_volume(path, **options.volume(arguments))) for path in paths
        )
        fitted = calibrate(suspension, mirrors, noise_db=arguments.noise_db)
    fitted.save(arguments.output, overwrite=arguments.overwrite)
    common.show(
        arguments,
        dataclasses.asdict(fitted),
        f"In air, the focus is at {fitted.focus_um:.0f} um and the Rayleigh length is "
        f"{fitted.rayleigh_um:.0f} um. At 2 mm the roll-off leaves "
        f"{fitted.roll_off(2000):.0%} of the signal.",
    )
    common.announce(arguments, "Calibration", arguments.output)
