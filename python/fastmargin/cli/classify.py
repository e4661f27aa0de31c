"""Say whether each slide shows cancer."""

import argparse
import sys

import fastmargin as fm
from fastmargin.cli import common


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("images", nargs="+", metavar="IMAGE")
    parser.add_argument(
        "-o", "--output", metavar="DIR", help="write each slide's report and tables under DIR"
    )
    parser.add_argument(
        "--overwrite", action="store_true", help="replace a slide's earlier results"
    )
    parser.add_argument("--json", action="store_true", help="print one JSON object for each slide")
    common.add_slide_options(parser)
    common.add_classifier_options(parser)


def run(arguments: argparse.Namespace) -> int:
    failures = 0
    with common.open_classifier(arguments) as classifier:
        for image in arguments.images:
            try:
                _classify(classifier, image, arguments)
            except (fm.FastMarginError, MemoryError) as error:
                common.complain(error, about=image)
                failures += 1
    if failures and len(arguments.images) > 1:
        print(f"fastmargin: {failures} of {len(arguments.images)} slides failed", file=sys.stderr)
    return 1 if failures else 0


def _classify(classifier: "fm.Classifier", image: str, arguments: argparse.Namespace) -> None:
    with fm.open_slide(image, **common.slide_options(arguments)) as slide:
        result = classifier.classify(slide)
        # The verdict comes first: it does not wait for the report, nor is it lost with it.
        common.show(result, as_json=arguments.json)
        if arguments.output is not None:
            folder = fm.report.write_report(
                result, slide, arguments.output, overwrite=arguments.overwrite
            )
            common.announce("Report", folder / "report.html", aside=arguments.json)
