"""Where an image's results go. It imports little, so that a command can check before it loads."""

import os

from fastmargin.report.folders import Directory, Place, place_for


def require_room(
    source: str | os.PathLike[str] | None,
    directory: Directory,
    name: str | None = None,
    *,
    overwrite: bool,
    explained: bool = False,
) -> Place:
    """Fail now, if the report on this file could not be written."""
    suffix = "-explained" if explained else "-scored"
    return place_for(source, directory, name, overwrite=overwrite, suffix=suffix)
