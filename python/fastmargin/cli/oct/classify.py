"""Map each volume's adipose, benign dense and malignant tissue."""

import argparse

import fastmargin as fm
from fastmargin.cli import common
from fastmargin.cli.oct import options


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("volumes", nargs="+", metavar="VOLUME", help=options.VOLUME)
    common.add_model(parser, "oct")
    common.add_report_output(parser)
    options.add_reading(parser)
    common.add_computing(parser)


def run(arguments: argparse.Namespace) -> int:
    model, computing = fm.oct.Model.of(arguments.model), common.computing(arguments)
    reading = common.keywords(arguments, "volumes", "model", *computing)

    def work(classifier: "fm.oct.Classifier", volume: str) -> None:
        result = classifier.classify(volume, **reading)
        common.deliver(arguments, result, fm.report.oct.summarize, fm.report.oct.write_report)

    return common.each_input(
        arguments,
        arguments.volumes,
        "volumes",
        fm.report.oct.require_room,
        lambda: fm.oct.Classifier(model, **computing),
        work,
    )
