"""Train a tissue classifier on a table of volumes and their outlines."""

import argparse
from collections.abc import Collection
from typing import Any

import fastmargin as fm
from fastmargin.cli import common
from fastmargin.cli.oct import options
from fastmargin.cli.settings import add_settings, given_settings
from fastmargin.oct.tissue.settings import Schedule, Settings


def add_arguments(parser: argparse.ArgumentParser) -> None:
    common.add_model_output(parser)
    add_training_options(parser)
    parser.epilog = "If it is stopped, the same command resumes from FILE.checkpoints."


def run(arguments: argparse.Namespace) -> int:
    with common.resumable(arguments) as checkpoints:
        options = training_options(arguments)
        model = fm.oct.train(arguments.table, checkpoints=checkpoints, **options)
        model.save(arguments.output)
    describe(model, arguments.output)
    return 0


def add_training_options(parser: argparse.ArgumentParser, but: Collection[str] = ()) -> None:
    parser.add_argument("table", metavar="LABELS.csv", help="columns file, outlines and patient")
    parser.add_argument(
        "--weights", metavar="FILE", help="a safetensors file to start from, so none is fetched"
    )
    add_reading_options(parser)
    add_settings(parser, "settings, stored in the model", Settings, but)
    add_settings(parser, "training", Schedule)
    common.add_training_compute_options(parser)


def training_options(arguments: argparse.Namespace) -> dict[str, Any]:
    own = {key: getattr(arguments, key) for key in ("weights", "device", "precision", "threads")}
    return own | reading_options(arguments) | given_settings(arguments, Settings, Schedule)


def add_reading_options(parser: argparse.ArgumentParser) -> None:
    options.add_volume_options(parser)
    group = parser.add_argument_group("attenuation")
    group.add_argument("--calibration", metavar="FILE", help="from `fastmargin oct calibrate`")
    options.add_noise_option(group)


def reading_options(arguments: argparse.Namespace) -> dict[str, Any]:
    fit = {"calibration": arguments.calibration, "noise_db": arguments.noise_db}
    return options.volume_options(arguments) | fit


def describe(model: "fm.oct.Model", path: object) -> None:
    from fastmargin.report.oct.wording import words

    training, curves = model.training, model.training.curves
    counts = ", ".join(f"{count} {words(label)}" for label, count in training.sub_images.items())
    kind = "synthetic patients" if training.synthetic else "patients"
    print(f"Trained on sub-images of {training.patients} {kind}: {counts}.")
    print(
        f"  Kept epoch {curves.best_epoch + 1} of {curves.epochs}, with a validation MCC of "
        f"{curves.validation['mcc'][curves.best_epoch]:.3f} on the same patients."
    )
    common.announce("Model", path)
