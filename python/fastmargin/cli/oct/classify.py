"""Map each volume's adipose, benign dense and malignant tissue."""

import argparse
import json
import sys

import fastmargin as fm
from fastmargin.cli import common
from fastmargin.cli.oct import train


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("volumes", nargs="+", metavar="VOLUME")
    parser.add_argument(
        "-m", "--model", metavar="FILE", help="a .fmm file from `fastmargin oct train`"
    )
    parser.add_argument(
        "-o", "--output", metavar="DIR", help="write each volume's report under DIR"
    )
    parser.add_argument("--overwrite", action="store_true", help="replace earlier reports")
    parser.add_argument("--json", action="store_true", help="print one JSON object for each volume")
    train.add_reading_options(parser)
    common.add_compute_options(parser)


def run(arguments: argparse.Namespace) -> int:
    from fastmargin.oct.tissue.model import Model

    model, failures = Model.of(arguments.model), 0
    with fm.oct.Classifier(model, **common.compute_options(arguments)) as classifier:
        for volume in arguments.volumes:
            try:
                _classify(classifier, volume, arguments)
            except (fm.FastMarginError, MemoryError) as error:
                common.complain(error, about=volume)
                failures += 1
    if failures and len(arguments.volumes) > 1:
        print(f"fastmargin: {failures} of {len(arguments.volumes)} volumes failed", file=sys.stderr)
    return 1 if failures else 0


def _classify(classifier: "fm.oct.Classifier", volume: str, arguments: argparse.Namespace) -> None:
    from fastmargin.io.atomic import output_errors
    from fastmargin.report import oct as report

    result = classifier.classify(volume, **train.reading_options(arguments))
    # The result comes first: it does not wait for the report, nor is it lost with it.
    with output_errors("standard output"):
        print(json.dumps(result.to_dict()) if arguments.json else report.summarize(result))
    if arguments.output is not None:
        folder = report.write_report(result, arguments.output, overwrite=arguments.overwrite)
        common.announce("Report", folder / "report.html", aside=arguments.json)
