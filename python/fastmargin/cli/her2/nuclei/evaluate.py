"""Compare a model's nuclei with masks."""

import argparse
import dataclasses

from fastmargin.cli import common
from fastmargin.cli.her2.nuclei import detect


def add_arguments(parser: argparse.ArgumentParser) -> None:
    common.add_table(parser, detect.COLUMNS)
    common.add_json(parser)
    detect.add_detector(parser)


def run(arguments: argparse.Namespace) -> None:
    from fastmargin.her2.nuclei import evaluate_nuclei
    from fastmargin.report.her2.nuclei import summarize_evaluation

    found = evaluate_nuclei(arguments.table, **common.keywords(arguments))
    figures = {name: getattr(found, name) for name in ("precision", "recall", "f1")}
    common.show(arguments, dataclasses.asdict(found) | figures, summarize_evaluation(found))
