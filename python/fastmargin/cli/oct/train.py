"""Train a tissue classifier on a table of volumes and their outlines."""

import argparse

import fastmargin as fm
from fastmargin.cli import common
from fastmargin.cli.oct import options


def add_arguments(parser: argparse.ArgumentParser) -> None:
    common.add_table(parser, options.COLUMNS)
    common.add_model_output(parser, resumes=True)
    options.add_training(parser)


def run(arguments: argparse.Namespace) -> None:
    common.train(arguments, fm.oct.train, summarize_training)


def summarize_training(model: "fm.oct.Model") -> str:
    from fastmargin.report.oct.wording import words

    training, curves = model.training, model.training.curves
    counts = ", ".join(f"{count} {words(label)}" for label, count in training.sub_images.items())
    kind = "synthetic patients" if training.synthetic else "patients"
    return (
        f"Trained on sub-images of {training.patients} {kind}: {counts}.\n"
        f"  Kept epoch {curves.best_epoch + 1} of {curves.epochs}, with a validation MCC of "
        f"{curves.validation['mcc'][curves.best_epoch]:.3f} on the same patients."
    )
