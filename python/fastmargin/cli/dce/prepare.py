"""Check each case of a table, and keep it ready for training."""

import argparse
import json

from fastmargin.cli.batch import say
from fastmargin.cli.settings import add_settings, given_settings
from fastmargin.dce.settings import Preparation


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_cohort_options(parser)
    parser.add_argument("--json", action="store_true", help="print one JSON object for each case")
    parser.add_argument("--threads", type=int, metavar="N", help="by default, all cores")


def run(arguments: argparse.Namespace) -> int:
    from fastmargin.dce.cohort import prepare_all, read_cases
    from fastmargin.io.model_file import plain
    from fastmargin.report.dce.wording import summarize_prepared

    how = Preparation(**given_settings(arguments, Preparation))
    entries = read_cases(arguments.table)
    cases = prepare_all(entries, how, arguments.cache, arguments.threads, progress=True)
    for entry, case in zip(entries, cases, strict=True):
        if arguments.json:
            say(json.dumps({"file": entry.name, **plain(case.facts)}))
        else:
            say(summarize_prepared(case, entry.name))
    return 0


def add_cohort_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("table", metavar="CASES.csv", help="columns file, label, mask and patient")
    group = parser.add_argument_group("cache")
    group.add_argument(
        "--cache",
        default=True,
        metavar="DIR",
        help="where prepared cases are kept between runs (default: ~/.cache/fastmargin/dce)",
    )
    group.add_argument("--no-cache", dest="cache", action="store_false", help="keep none")
    add_settings(parser, "preparation, stored in the model", Preparation)
