"""Cross-validate the method on labelled slides, by patient."""

import argparse
import json

import fastmargin as fm
from fastmargin.cli import common, study


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "-o", "--output", metavar="DIR", help="write evaluation.html, .json and .csv in DIR"
    )
    parser.add_argument("--overwrite", action="store_true", help="replace an earlier evaluation")
    parser.add_argument("--json", action="store_true", help="print the figures as one JSON object")
    parser.add_argument(
        "--whole-image",
        action="store_true",
        help="also compare the feature network fine-tuned on whole images; slow without a GPU",
    )
    parser.add_argument(
        "--epochs", type=int, default=100, metavar="N", help="of that (default: %(default)s)"
    )
    study.add_study_options(parser)


def run(arguments: argparse.Namespace) -> int:
    from fastmargin.io.atomic import output_errors
    from fastmargin.report.evaluation import summarize_evaluation
    from fastmargin.report.evaluation_files import require_room

    if arguments.output is not None:
        require_room(arguments.output, overwrite=arguments.overwrite)
    found = fm.duv.evaluate(
        arguments.table,
        whole_image=arguments.whole_image,
        epochs=arguments.epochs,
        **study.study_options(arguments),
    )
    with output_errors("standard output"):
        print(json.dumps(found.to_dict()) if arguments.json else summarize_evaluation(found))
    if arguments.output is not None:
        page = fm.report.write_evaluation(found, arguments.output, overwrite=arguments.overwrite)
        common.announce("Report", page, aside=arguments.json)
    return 0
