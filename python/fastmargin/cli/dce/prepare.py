"""Check each case of a table, and keep it ready for training."""

import argparse

from fastmargin.cli import common
from fastmargin.dce.settings import Preparation

COLUMNS = "label (pure or upgraded), mask and patient"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    common.add_table(parser, COLUMNS)
    common.add_json(parser)
    common.add_threads(parser)
    add_preparation(parser)


def run(arguments: argparse.Namespace) -> None:
    from fastmargin.dce.cohort import prepare_all, read_cases
    from fastmargin.io.plain import plain
    from fastmargin.report.dce import summarize_prepared

    how = Preparation(**common.keywords(arguments, "cache", "threads"))
    entries = read_cases(arguments.table)
    cases = prepare_all(entries, how, arguments.cache, arguments.threads, progress=True)
    for entry, case in zip(entries, cases, strict=True):
        record = {"file": entry.name, **plain(case.facts)}
        common.show(arguments, record, summarize_prepared(case, entry.name))


def add_preparation(parser: argparse.ArgumentParser) -> None:
    common.add_cache(parser, "prepared cases", "dce")
    common.add_settings(parser, "preparation, stored in the model", Preparation)
