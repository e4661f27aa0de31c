"""Train a scoring network on the BCI data set, or on a table of labelled images."""

import argparse
from typing import Any

import fastmargin as fm
from fastmargin.cli import common
from fastmargin.cli.settings import add_settings, given_settings
from fastmargin.her2.settings import PROPOSED, SCORES, VARIANTS, Schedule, Settings


def add_arguments(parser: argparse.ArgumentParser) -> None:
    common.add_model_output(parser)
    parser.add_argument(
        "--variant",
        choices=VARIANTS,
        default=PROPOSED,
        metavar="NAME",
        help=f"one of the paper's networks: {', '.join(VARIANTS)} (the default)",
    )
    add_training_options(parser)
    parser.epilog = "If it is stopped, the same command resumes from FILE.checkpoints."


def run(arguments: argparse.Namespace) -> int:
    with common.resumable(arguments) as checkpoints:
        options = training_options(arguments)
        model = fm.her2.train(
            arguments.source, variant=arguments.variant, checkpoints=checkpoints, **options
        )
        model.save(arguments.output)
    describe(model, arguments.output)
    return 0


def add_training_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "source",
        metavar="DATA",
        help="BCI's folder, a folder of class folders, or a table with the columns file and label, "
        "and if known patient, split and pixel_size_um",
    )
    parser.add_argument(
        "--classes",
        nargs="+",
        metavar="NAME",
        help=f"the labels, from the lowest to the highest (default: {' '.join(SCORES)})",
    )
    parser.add_argument(
        "--pixel-size-um", type=float, metavar="UM", help="in place of the files' own"
    )
    parser.add_argument(
        "--weights", metavar="FILE", help="a safetensors file to start from, so none is fetched"
    )
    add_settings(parser, "settings, stored in the model", Settings)
    add_settings(parser, "training", Schedule)
    common.add_training_compute_options(parser)


def training_options(arguments: argparse.Namespace) -> dict[str, Any]:
    """Those that were given, or that have a default of their own."""
    keys = ("classes", "pixel_size_um", "weights", "device", "precision", "threads")
    own = {key: value for key in keys if (value := getattr(arguments, key)) is not None}
    return own | given_settings(arguments, Settings, Schedule)


def describe(model: "fm.her2.Model", path: object) -> None:
    from fastmargin.report.her2.wording import training_lines

    print("\n  ".join(training_lines(model.training)))
    common.announce("Model", path)
