"""Predict pure or upgraded, for one study or for each row of a table."""

import argparse
import os

import fastmargin as fm
from fastmargin.cli import common
from fastmargin.dce.settings import SIDES

_WHERE = ("mask", "segment", "side", "centre_slice", "centre_mm", "series")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "studies",
        nargs="+",
        metavar="STUDY",
        help="a study's folder, its DICOM, NIfTI or NRRD file, or a CSV or xlsx table of cases",
    )
    common.add_model(parser, "dce")
    common.add_report_output(parser)
    group = parser.add_argument_group("one study's lesion: a mask, or a side and a centre")
    meaning = "the lesion, as NIfTI, NRRD or .seg.nrrd, on any grid"
    common.add_input(group, "--mask", metavar="FILE", help=meaning)
    group.add_argument("--segment", metavar="NAME", help="its name or number, in a mask of several")
    group.add_argument("--side", choices=SIDES, help="the patient's side")
    whole, real = common.number(int, 0), common.number(float)
    meaning = "the slice through its centre, from 1 at the feet"
    group.add_argument("--centre-slice", type=whole, metavar="N", help=meaning)
    group.add_argument("--centre-mm", type=real, metavar="MM", help="or that slice's S coordinate")
    meaning = "the numbers of the DICOM series, in order of time"
    group.add_argument("--series", type=whole, nargs="+", metavar="N", help=meaning)
    common.add_computing(parser)


def run(arguments: argparse.Namespace) -> int:
    report = fm.report.dce
    cases, model = _cases(arguments), fm.dce.Model.of(arguments.model)

    def work(predictor: "fm.dce.Predictor", case: "fm.dce.Case") -> None:
        common.deliver(arguments, predictor.predict(case), report.summarize, report.write_report)

    return common.each_input(
        arguments,
        cases,
        "cases",
        report.require_room,
        lambda: fm.dce.Predictor(model, **common.computing(arguments)),
        work,
        lambda case: os.fspath(case.study),
    )


def _cases(arguments: argparse.Namespace) -> list["fm.dce.Case"]:
    """No study may be judged by another's lesion."""
    from fastmargin.dce.cohort import read_cases
    from fastmargin.io.tables import SUFFIXES

    where, (first, *others) = common.only(arguments, *_WHERE), arguments.studies
    if all(name.lower().endswith(SUFFIXES) for name in arguments.studies):
        if where:
            raise common.UsageError(f"with a table, give {next(iter(where))} as a column")
        return [entry.case for table in arguments.studies for entry in read_cases(table)]
    if others:
        raise common.UsageError("each study has its own lesion: list several studies in a table")
    return [fm.dce.Case(first, **where)]
