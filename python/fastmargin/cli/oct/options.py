"""Options that the OCT commands share."""

import argparse
from collections.abc import Collection
from typing import Any

from fastmargin.cli import common
from fastmargin.oct.tissue.settings import Schedule, Settings

VOLUME = "an OCT volume: a file, a folder of B-scans, or a table of tiles to stitch"
COLUMNS = "outlines and patient"


def add_reading(parser: argparse.ArgumentParser, *, calibration: bool = True) -> None:
    group = parser.add_argument_group("what the file does not state")
    group.add_argument(
        "--voxel-um",
        type=common.number(float, 0.001),
        nargs=3,
        metavar=("Y", "X", "Z"),
        help="the voxel's size, with its depth in air",
    )
    group.add_argument("--scale", choices=("db", "linear"), help="the intensities' scale")
    group.add_argument(
        "--axes", metavar="ORDER", help="the stored order of y, x and z: yzx for a stack of B-scans"
    )
    group.add_argument("--dataset", metavar="NAME", help="which array, in a file of several")
    group.add_argument(
        "--noise-db",
        type=common.number(float),
        metavar="DB",
        help="the noise floor, as 10 log10 of its mean intensity; by default it is measured",
    )
    if calibration:
        meaning = "the system's focus and roll-off, from `fastmargin oct calibrate`"
        common.add_input(group, "--calibration", metavar="FILE", help=meaning)


def volume(arguments: argparse.Namespace) -> dict[str, Any]:
    """For `open_volume`."""
    return common.only(arguments, "voxel_um", "scale", "axes", "dataset", "threads")


def add_training(parser: argparse.ArgumentParser, but: Collection[str] = ()) -> None:
    common.add_weights(parser)
    add_reading(parser)
    common.add_settings(parser, "settings, stored in the model", Settings, but)
    common.add_settings(parser, "training", Schedule)
    common.add_training_computing(parser)
