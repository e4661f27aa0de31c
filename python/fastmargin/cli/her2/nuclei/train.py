"""Train StarDist on a table of images and their masks."""

import argparse

import fastmargin as fm
from fastmargin.cli import common
from fastmargin.cli.her2.nuclei import detect
from fastmargin.her2.nuclei.settings import PUBLISHED, Schedule


def add_arguments(parser: argparse.ArgumentParser) -> None:
    common.add_table(parser, detect.COLUMNS)
    parser.add_argument(
        "--weights",
        metavar="FILE",
        help=f"a model to start from, such as {PUBLISHED} (default: random weights)",
    )
    common.add_check(parser, lambda arguments: detect.require_model(arguments.weights))
    common.add_model_output(parser, resumes=True)
    common.add_pixel_size(parser)
    common.add_settings(parser, "training", Schedule)
    common.add_training_computing(parser)


def run(arguments: argparse.Namespace) -> None:
    from fastmargin.her2.nuclei import train_nuclei

    common.train(arguments, train_nuclei, _summarize)


def _summarize(model: "fm.her2.NucleusModel") -> str:
    from fastmargin.report.her2.nuclei import summarize_evaluation as agreement

    training = model.training
    assert training is not None
    curves = training.curves
    split = "by patient" if training.by_patient else "by image, since the table names no patients"
    lines = [
        f"Trained on {training.images} of the images, split {split}.",
        f"Kept epoch {curves.best_epoch + 1} of {curves.epochs}, and a probability threshold of "
        f"{model.probability:g}.",
        f"Validation, which chose those: {agreement(training.validation)}.",
        f"Left out: {agreement(training.test) if training.test else 'none'}.",
    ]
    if model.pixel_size_um is None:
        lines += ["No image states a pixel size, so the model cannot rescale; see --pixel-size-um."]
    return "\n  ".join(lines)
