"""Files that belong together, in one folder."""

import contextlib
import os
from collections.abc import Iterable, Mapping
from pathlib import Path

from fastmargin.io.atomic import atomic_write, discard_partial, make_folder, require_writable


def require_all_writable(
    directory: str | os.PathLike[str], names: Iterable[str], *, overwrite: bool
) -> None:
    make_folder(directory)
    for name in names:
        require_writable(Path(directory, name), overwrite=overwrite)


def write_all(directory: str | os.PathLike[str], files: Mapping[str, bytes]) -> None:
    """No file appears, or is replaced, until all have been written. The first appears last."""
    with contextlib.ExitStack() as pending:
        for name, data in files.items():
            discard_partial(Path(directory, name))
            file = pending.enter_context(atomic_write(Path(directory, name)))
            file.write(data)
            file.flush()
