"""Predict pure or upgraded, for one study or for each row of a table."""

import argparse
import json
import os

import fastmargin as fm
from fastmargin.cli import common
from fastmargin.cli.batch import each_of, say
from fastmargin.dce.settings import SIDES

_WHERE = ("mask", "segment", "side", "centre_slice", "centre_mm", "series")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "study", metavar="STUDY", help="a folder, a DICOM, NIfTI or NRRD file, or a table of cases"
    )
    parser.add_argument(
        "-m", "--model", metavar="FILE", help="a .fmm file from `fastmargin dce train`"
    )
    parser.add_argument("-o", "--output", metavar="DIR", help="write each case's report under DIR")
    parser.add_argument("--overwrite", action="store_true", help="replace earlier reports")
    parser.add_argument("--json", action="store_true", help="print one JSON object for each case")
    parser.add_argument(
        "--series", type=int, nargs="+", metavar="N", help="the DICOM series, in order of time"
    )
    group = parser.add_argument_group("the lesion: a mask, or a side and a centre")
    group.add_argument("--mask", metavar="FILE", help="NIfTI, NRRD or .seg.nrrd, on any grid")
    group.add_argument("--segment", metavar="NAME", help="its name or number, in a mask of several")
    group.add_argument("--side", choices=SIDES, help="the patient's")
    group.add_argument("--centre-slice", type=int, metavar="N", help="from 1, at the feet")
    group.add_argument("--centre-mm", type=float, metavar="MM", help="or that slice's S coordinate")
    common.add_compute_options(parser)


def run(arguments: argparse.Namespace) -> int:
    from fastmargin.report.dce import case as report
    from fastmargin.report.dce.wording import summarize

    cases, model = _cases(arguments), fm.dce.Model.of(arguments.model)
    folder, overwrite = arguments.output, arguments.overwrite
    with fm.dce.Predictor(model, **common.compute_options(arguments)) as predictor:
        pending = iter(cases)  # two lesions may share a study, so its path is no key

        def one(_: str) -> None:
            case = next(pending)
            if folder is not None:
                report.require_room(case, folder, overwrite=overwrite)
            result = predictor.predict(case)
            say(json.dumps(result.to_dict()) if arguments.json else summarize(result))
            if folder is not None:
                page = report.write_report(result, folder, overwrite=overwrite) / "report.html"
                common.announce("Report", page, aside=arguments.json)

        return each_of([os.fspath(case.study) for case in cases], one)


def _cases(arguments: argparse.Namespace) -> list["fm.dce.Case"]:
    from fastmargin.dce.cohort import read_cases
    from fastmargin.io.tables import SUFFIXES

    where = {key: value for key in _WHERE if (value := getattr(arguments, key)) is not None}
    if not arguments.study.lower().endswith(SUFFIXES):
        return [fm.dce.Case(arguments.study, **where)]
    if where:
        raise fm.InputError(f"with a table, give {next(iter(where))} as a column")
    return [entry.case for entry in read_cases(arguments.study)]
