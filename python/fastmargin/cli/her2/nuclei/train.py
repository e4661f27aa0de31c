"""Train StarDist on a table of images and their masks."""

import argparse

from fastmargin.cli import common
from fastmargin.cli.batch import say
from fastmargin.cli.settings import add_settings, given_settings
from fastmargin.her2.nuclei.settings import PUBLISHED, Schedule


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("table", metavar="LABELS.csv", help="columns file, mask and patient")
    common.add_model_output(parser)
    parser.add_argument(
        "--start", metavar="MODEL", help=f"fine-tune this model, such as {PUBLISHED}"
    )
    parser.add_argument(
        "--pixel-size-um", type=float, metavar="UM", help="in place of the files' own"
    )
    add_settings(parser, "training", Schedule)
    common.add_training_compute_options(parser)
    parser.epilog = "If it is stopped, the same command resumes from FILE.checkpoints."


def run(arguments: argparse.Namespace) -> int:
    options = {
        key: getattr(arguments, key)
        for key in ("start", "pixel_size_um", "device", "precision", "threads")
    }
    options |= given_settings(arguments, Schedule)
    with common.resumable(arguments) as checkpoints:
        from fastmargin.her2.nuclei import train_nuclei
        from fastmargin.report.her2.nuclei import agreement

        model = train_nuclei(arguments.table, checkpoints=checkpoints, **options)
        model.save(arguments.output)

    training = model.training
    assert training is not None
    curves = training.curves
    split = "by patient" if training.by_patient else "by image, since the table names no patients"
    say(
        f"Trained on {training.images} of the images, split {split}.",
        f"  Kept epoch {curves.best_epoch + 1} of {curves.epochs}, and a probability threshold of "
        f"{model.probability:g}.",
        f"  Validation, which chose those: {agreement(training.validation)}.",
        f"  Left out: {agreement(training.test) if training.test else 'none'}.",
    )
    if model.pixel_size_um is None:
        say("  No image states a pixel size, so the model cannot rescale; see --pixel-size-um.")
    common.announce("Model", arguments.output)
    return 0
