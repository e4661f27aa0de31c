"""Train a scoring network on the BCI data set, or on a table of labelled images."""

import argparse

import fastmargin as fm
from fastmargin.cli import common
from fastmargin.her2.settings import PROPOSED, SCORES, VARIANTS, Schedule, Settings

COLUMNS = (
    "label and, if known, patient, split and pixel_size_um; or the BCI data set's folder; or a "
    "folder with a folder for each class"
)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    common.add_table(parser, COLUMNS)
    common.add_model_output(parser, resumes=True)
    parser.add_argument(
        "--variant",
        choices=VARIANTS,
        metavar="NAME",
        help=f"one of the paper's networks: {', '.join(VARIANTS)} (default: {PROPOSED})",
    )
    add_training(parser)
    common.add_training_computing(parser)


def run(arguments: argparse.Namespace) -> None:
    common.train(arguments, fm.her2.train, fm.report.her2.summarize_training)


def add_training(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--classes",
        nargs="+",
        metavar="NAME",
        help=f"the labels, from the lowest to the highest (default: {' '.join(SCORES)})",
    )
    common.add_channels(parser)
    common.add_pixel_size(parser)
    common.add_weights(parser)
    common.add_settings(parser, "settings, stored in the model", Settings)
    common.add_settings(parser, "training", Schedule)
