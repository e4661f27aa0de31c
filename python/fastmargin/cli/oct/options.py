"""Options that the OCT commands share."""

import argparse
from typing import Any


def add_volume_options(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("what the file does not state")
    group.add_argument(
        "--voxel-um",
        type=float,
        nargs=3,
        metavar=("Y", "X", "Z"),
        help="the voxel's size, with its depth in air",
    )
    group.add_argument("--scale", choices=("db", "linear"), help="the intensities' scale")
    group.add_argument("--axes", help="the stored order of the axes: yzx for a stack of B-scans")
    group.add_argument("--dataset", metavar="NAME", help="which array, in a file of several")


def volume_options(arguments: argparse.Namespace) -> dict[str, Any]:
    """For `open_volume`."""
    return {key: getattr(arguments, key) for key in ("voxel_um", "scale", "axes", "dataset")}


def add_noise_option(parser: argparse._ActionsContainer) -> None:
    parser.add_argument(
        "--noise-db",
        type=float,
        metavar="DB",
        help="the noise floor, as 10 log10 of its mean intensity; by default it is measured",
    )


def add_fit_options(parser: argparse.ArgumentParser) -> argparse._ArgumentGroup:
    group = parser.add_argument_group("attenuation")
    group.add_argument(
        "--method",
        choices=("adaptive", "fixed", "depth-resolved"),
        default="adaptive",
        help="adaptive by default",
    )
    group.add_argument(
        "--refractive-index", type=float, default=1.38, metavar="N", help="1.38 by default"
    )
    group.add_argument("--calibration", metavar="FILE", help="from `fastmargin oct calibrate`")
    add_noise_option(group)
    return group


def fit_options(arguments: argparse.Namespace) -> dict[str, Any]:
    """For `en_face` and `write_attenuation`."""
    keys = ("method", "refractive_index", "calibration", "noise_db")
    return {key: getattr(arguments, key) for key in keys}
