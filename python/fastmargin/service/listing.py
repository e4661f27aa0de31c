"""The slides that files, folders and tables name."""

import functools
import logging
import os
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from fastmargin.errors import InputError
from fastmargin.io import tables
from fastmargin.io.labels import patient_column
from fastmargin.report.wording import printable
from fastmargin.service.inbox import Inbox

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Listed:
    path: str  # as the user would write it
    name: str | None = None  # for its results, where the file's own name might not tell it apart
    patient: str = ""
    problem: InputError | None = None  # then there is no slide to read

    @functools.cached_property
    def place(self) -> str:
        """The same from any working folder. A link to a file counts as a slide of its own."""
        path = Path(self.path)
        return str(Path(os.path.realpath(path.parent), path.name))


def is_many(source: str) -> bool:
    return os.path.isdir(source) or Path(source).suffix.lower() in tables.SUFFIXES  # noqa: PTH112


def list_slides(sources: Iterable[str], ignore: Collection[str]) -> list[Listed]:
    """In the order given, a folder's by name. A slide that is named twice is listed once."""
    slides: dict[str | int, Listed] = {}
    for source in sources:
        if not (found := list(_slides_of(source, ignore))):
            raise InputError(f"{source}: there is no slide in it")
        for slide in found:
            if slides.setdefault(len(slides) if slide.problem else slide.place, slide) is not slide:
                _log.warning("%s is named again, and counts once", printable(slide.path))
    if not slides:
        raise InputError("no slide was given")
    return list(slides.values())


def _slides_of(source: str, ignore: Collection[str]) -> Iterator[Listed]:
    if not is_many(source):
        yield Listed(source)
    elif Path(source).is_dir():
        yield from _in_folder(Path(source), ignore)
    else:
        yield from _in_table(Path(source))


def _in_folder(folder: Path, ignore: Collection[str]) -> Iterator[Listed]:
    listing = Inbox(folder, None, ignore).look()
    for link in sorted(listing.links):
        _log.warning("%s is a link to a folder, and is not followed", printable(link))
    for path, problem in sorted(listing.problems.items()):
        yield Listed(path, problem=InputError(problem))
    for name in sorted(listing.files):
        yield Listed(str(folder / name), _name(folder / name, folder))


def _in_table(table: Path) -> Iterator[Listed]:
    rows = tables.read_table(table, ["file"], ["patient"])
    patient = patient_column(rows) if rows else ""
    for row in rows:
        try:
            path = row.path("file")
        except InputError as error:
            yield Listed(row.cells["file"] or str(table), None, row.cells[patient], error)
        else:
            yield Listed(str(path), _name(path, table.parent), row.cells[patient])


def _name(path: Path, root: Path) -> str | None:
    if path.parent == root or not path.is_relative_to(root):
        return None
    within = path.relative_to(root)
    return (within.parent / within.stem).as_posix()
