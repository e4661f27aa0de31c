"""The options that `train` and `evaluate` share."""

import argparse

from fastmargin.cli import common
from fastmargin.duv.settings import Settings

COLUMNS = (
    "label (benign or malignant), patient and, if drawn, outlines; or a folder with a folder for "
    "each class"
)


def add_study_options(parser: argparse.ArgumentParser) -> None:
    common.add_channels(parser)
    for network in ("feature", "importance"):
        meaning = f"a safetensors file for the {network} network, which a model then carries"
        common.add_input(parser, f"--{network}-weights", metavar="FILE", help=meaning)
    group = parser.add_argument_group("cross-validation")
    group.add_argument(
        "--tune",
        type=common.number(float, 0, 1),
        nargs="?",
        const=0.95,
        metavar="SENSITIVITY",
        help="choose the rule and its threshold for this sensitivity (default: %(const)s)",
    )
    common.add_folds(group, "5")
    common.add_seed(group)
    common.add_settings(parser, "settings, stored in the model", Settings)
    group = common.add_computing(parser)
    common.add_scheduler(group)
    common.add_cache(group, "features", "features")
