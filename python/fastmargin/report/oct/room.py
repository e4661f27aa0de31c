"""Where a volume's results go. It imports little, so that a command can check before it loads."""

import os

from fastmargin.report.folders import Directory, Place, place_for


def require_room(
    source: str | os.PathLike[str] | None,
    directory: Directory,
    name: str | None = None,
    *,
    overwrite: bool,
) -> Place:
    """Fail now, if the report on this file could not be written."""
    return place_for(source, directory, name, overwrite=overwrite, unnamed="volume")
