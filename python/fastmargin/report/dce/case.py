"""The result files of one case."""

import json
import os
from pathlib import Path

from fastmargin.dce.case import Case
from fastmargin.dce.result import Result
from fastmargin.errors import InputError
from fastmargin.report import folders, html
from fastmargin.report.dce import pictures, wording
from fastmargin.report.wording import printable

_HEADERS = {"upgraded": "#b3261e", "indeterminate": "#8a5a00", "pure": html.NEUTRAL}


def require_room(case: Case, directory: str | os.PathLike[str], *, overwrite: bool) -> None:
    """Fail now, if the report would be refused."""
    own = _stem_and_identity(os.fspath(case.study), case.lesion, None)
    folders.find_folder(directory, *own, overwrite=overwrite)


def write_report(
    result: Result,
    directory: str | os.PathLike[str],
    *,
    name: str | None = None,
    overwrite: bool = False,
) -> Path:
    """Write report.html and result.json in a folder under `directory`, which is returned.

    The folder is named after the study, or `name`. Another lesion of the study gets another
    folder. The same lesion again is an error, unless `overwrite` is set.
    """
    if not isinstance(result, Result):
        raise InputError(f"expected a fastmargin.dce.Result, not {type(result).__name__}")
    source, lesion = result.provenance.source, result.provenance.lesion
    page = html.render(
        "dce_case.html",
        colour=_HEADERS[result.label],
        result=result,
        name=printable(name or Path(source or "study").name),
        given=printable(f"{source}; {lesion}") if source else None,
        text=wording,
        colours=pictures.COLOURS,
        overviews=[html.data_url(each) for each in pictures.overviews(result.prepared)],
        tiles=[html.data_url(each) for each in pictures.slice_tiles(result)],
    )
    files = {"result.json": json.dumps(result.to_dict()).encode() + b"\n", "report.html": page}
    stem, identity = _stem_and_identity(source, lesion, name)
    return folders.write_folder(directory, stem, identity, files, overwrite=overwrite)


def _stem_and_identity(source: str | None, lesion: str | None, name: str | None) -> tuple[str, str]:
    stem, study = folders.stem_and_identity(source, name)
    return stem, f"{study}, {lesion}"
