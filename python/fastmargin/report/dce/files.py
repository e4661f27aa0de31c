"""The result files of one case."""

import os
import re
from pathlib import Path

from fastmargin.dce.case import Case
from fastmargin.dce.result import Result
from fastmargin.report import folders, html
from fastmargin.report.dce import pictures, wording
from fastmargin.report.exports import json_file
from fastmargin.report.pictures import png
from fastmargin.report.wording import require_kind, run_facts


def write_report(
    result: Result,
    directory: folders.Directory,
    *,
    name: str | None = None,
    overwrite: bool = False,
) -> Path:
    """Write report.html, overlay.png and result.json.

    They go in a folder under `directory` that is named after the study, and that is returned.
    Another lesion of the study gets another folder.
    """
    require_kind(result, Result)
    made, facts = result.provenance, result.prepared.facts
    place = folders.place_for(
        made.source, directory, name, overwrite=overwrite, unnamed="study", part=f", {made.lesion}"
    )
    said, overviews = wording.statement(result, place.title), pictures.overviews(result.prepared)
    shape, spacing = (" × ".join(map(str, each)) for each in (facts.shape, facts.spacing_mm))
    # A page gets passed on, and folders are often named after the patient.
    lesion = re.sub(r"^mask (?:(?!, segment ).)*[/\\]", "mask ", made.lesion or "")
    known = {"Lesion": lesion} if lesion else {}
    known["Size"] = f"{shape} (slices, rows, columns), at {spacing} mm"
    page = html.render(
        "dce/report.html",
        said,
        {"Provenance": known | run_facts(result), "Settings": vars(made.settings)},
        result=result,
        colours=pictures.COLOURS,
        overviews=[html.data_url(each) for each in overviews],
        tiles=[html.data_url(each) for each in pictures.slice_tiles(result)],
    )
    files = {
        "result.json": json_file(result.to_dict()),
        "overlay.png": png(pictures.case_overlay(overviews, said)),
        "report.html": page,
    }
    return place.write(files)


def require_room(source: Case, directory: folders.Directory, *, overwrite: bool) -> None:
    """Fail now, if the report on this case could not be written."""
    part = f", {source.lesion}"
    folders.place_for(os.fspath(source.study), directory, overwrite=overwrite, part=part)
