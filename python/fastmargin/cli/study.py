"""The options that `train` and `evaluate` share."""

import argparse
from typing import Any

from fastmargin.cli import common
from fastmargin.cli.settings import add_settings, given_settings
from fastmargin.duv.settings import Settings


def add_study_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "table",
        metavar="LABELS",
        help="a CSV or xlsx table with the columns file, label (benign or malignant), patient and "
        "optionally outlines; or a folder with a folder for each class",
    )
    common.add_channels_option(parser)
    for network in ("feature", "importance"):
        parser.add_argument(
            f"--{network}-weights",
            metavar="FILE",
            help=f"a safetensors file for the {network} network, which a model then carries",
        )
    group = parser.add_argument_group("cross-validation")
    group.add_argument(
        "--tune",
        type=float,
        nargs="?",
        const=0.95,
        metavar="SENSITIVITY",
        help="choose the rule and its threshold for this sensitivity (default: %(const)s)",
    )
    group.add_argument("--folds", type=int, default=5, metavar="N", help="default: %(default)s")
    group.add_argument("--seed", type=int, default=0, metavar="N", help="default: %(default)s")
    add_settings(parser, "settings, stored in a model", Settings)

    group = common.add_compute_options(parser)
    group.add_argument("--scheduler", metavar="ADDRESS", help="run the networks on a Dask cluster")
    group.add_argument(
        "--cache",
        default=True,
        metavar="DIR",
        help="where features are kept between runs (default: ~/.cache/fastmargin/features)",
    )
    group.add_argument("--no-cache", dest="cache", action="store_false", help="keep none")


def study_options(arguments: argparse.Namespace) -> dict[str, Any]:
    own = [
        "channels",
        "feature_weights",
        "importance_weights",
        "tune",
        "folds",
        "seed",
        "scheduler",
        "cache",
    ]
    return {
        "progress": True,
        **{name: getattr(arguments, name) for name in own},
        **common.compute_options(arguments),
        **given_settings(arguments, Settings),
    }
