"""The result files of one case."""

import json
import os
from pathlib import Path

from fastmargin.dce.result import Result
from fastmargin.errors import InputError
from fastmargin.report import folders, html
from fastmargin.report.dce import pictures, wording
from fastmargin.report.wording import printable

_HEADERS = {"upgraded": "#b3261e", "indeterminate": "#8a5a00", "pure": html.NEUTRAL}


def require_room(study: str, directory: str | os.PathLike[str], *, overwrite: bool) -> None:
    """Fail now, if the report would be refused."""
    folders.find_folder(directory, *folders.stem_and_identity(study, None), overwrite=overwrite)


def write_report(
    result: Result,
    directory: str | os.PathLike[str],
    *,
    name: str | None = None,
    overwrite: bool = False,
) -> Path:
    """Write report.html and result.json in a folder under `directory`, which is returned.

    The folder is named after the study, or `name`. The same study again is an error, unless
    `overwrite` is set.
    """
    if not isinstance(result, Result):
        raise InputError(f"expected a fastmargin.dce.Result, not {type(result).__name__}")
    source = result.provenance.source
    page = html.render(
        "dce_case.html",
        colour=_HEADERS[result.label],
        result=result,
        name=printable(name or Path(source or "study").name),
        text=wording,
        colours=pictures.COLOURS,
        overviews=[html.data_url(each) for each in pictures.overviews(result.prepared)],
        tiles=[html.data_url(each) for each in pictures.slice_tiles(result)],
    )
    files = {"result.json": json.dumps(result.to_dict()).encode() + b"\n", "report.html": page}
    stem, identity = folders.stem_and_identity(source, name)
    return folders.write_folder(directory, stem, identity, files, overwrite=overwrite)
