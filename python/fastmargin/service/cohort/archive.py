"""A cohort's output folder: the results that it holds, and which of them still stand."""

import hashlib
import itertools
import json
import math
import os
import typing
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from fastmargin.duv.result import Result
from fastmargin.errors import OutputError
from fastmargin.io.atomic import atomic_write, output_errors
from fastmargin.report.duv.files import FILE_NAMES
from fastmargin.report.folders import claim_folder
from fastmargin.service.inbox import Version, digest_of
from fastmargin.service.ledger import Ledger
from fastmargin.service.listing import Listed
from fastmargin.service.outcomes import Classified


class _Record(msgspec.Struct, frozen=True):
    """Until the slide is done, it only says that this recipe may write in the slide's folder."""

    recipe: str
    version: Version
    digest: str | None = None
    result: dict[str, Any] | None = None
    folder: str | None = None
    files: dict[str, str | int] = {}  # see _marks


class Archive:
    """`recipe` holds all that shapes a result besides the slide, as plain JSON values."""

    def __init__(self, folder: Path, recipe: object, *, reports: bool, overwrite: bool) -> None:
        self.folder, self.reports, self._overwrite = folder, reports, overwrite
        self._recipe = json.dumps(recipe, sort_keys=True)
        self.ledger = Ledger(folder / ".fastmargin-classify")
        # It shows that the folder can be written, and lets a worker show that it sees the folder.
        self.ledger.add("token")
        self.token = self.ledger.path("token").absolute()

    def reuse(self, slide: Listed, version: Version) -> Classified | None:
        record = self._record(slide, version)
        if record is None or record.result is None:
            return None
        folder = None if record.folder is None else self.folder / record.folder
        if folder is not None:
            marks = _marks(folder)
            # A report that was annotated is kept, unless the user asks to overwrite.
            compared = record.files if self._overwrite else ["result.json"]
            if record.files.keys() - marks or any(marks[n] != record.files[n] for n in compared):
                return None
        try:
            return Classified(Path(slide.path), _restored(record.result), folder, reused=True)
        except ValueError:  # another build of this version had other fields
            return None

    def begin(self, slide: Listed, version: Version) -> Path | None:
        """Claim the folder for its report. Raises if that would replace other results unasked."""
        if not self.reports:
            return None
        record = self._record(slide, version)
        try:
            overwrite = self._overwrite or (record is not None and record.result is None)
            folder = claim_folder(self.folder, *folder_key(slide), overwrite=overwrite)
        except OutputError as error:
            if error.__cause__ is not None:
                raise
            raise OutputError(
                f"{error}. They were not kept, since the file, the model, the options or the "
                "results themselves have changed"
            ) from None
        self._store(slide, _Record(self._recipe, version))
        with output_errors(folder):  # if the slide now fails, its old verdict must not stand
            for name in FILE_NAMES:
                (folder / name).unlink(missing_ok=True)
        return folder

    def finish(self, slide: Listed, version: Version, digest: str, done: Classified) -> None:
        name, files = (done.folder.name, _marks(done.folder)) if done.folder else (None, {})
        result = done.result.to_dict()
        self._store(slide, _Record(self._recipe, version, digest, result, name, files))

    def write_summary(self, table: bytes, sources: list[str]) -> Path:
        """It replaces only an unedited summary of the same run. Else it is summary-2.csv, ..."""
        run = "summary", [os.path.realpath(source) for source in sources], self._recipe

        def is_ours(path: Path) -> bool:
            return path.is_file() and self.ledger.has(*run, digest_of(path))

        names = itertools.chain(["summary.csv"], map("summary-{}.csv".format, itertools.count(2)))
        with output_errors(self.folder):
            paths = (self.folder / name for name in names)
            path = next(p for p in paths if self._overwrite or not os.path.lexists(p) or is_ours(p))
        self.ledger.add(*run, hashlib.sha256(table).hexdigest())
        with atomic_write(path) as file:
            file.write(table)
        return path

    def _record(self, slide: Listed, version: Version) -> _Record | None:
        """The slide's, if it is of this content and this recipe."""
        stored = self.ledger.detail("slide", slide.place, self.reports)
        try:
            record = msgspec.convert(json.loads(stored), _Record)
            is_same = record.recipe == self._recipe and (
                record.version == version
                or (record.version.size == version.size and record.digest == digest_of(slide.path))
            )
        except (ValueError, OSError):  # none, or another version's; or the slide cannot be read now
            return None
        return record if is_same else None

    def _store(self, slide: Listed, record: _Record) -> None:
        # json, unlike msgspec, takes file names that are not UTF-8.
        stored = json.dumps(msgspec.structs.asdict(record)).encode()
        self.ledger.add("slide", slide.place, self.reports, detail=stored)


def folder_key(slide: Listed) -> tuple[str, str]:
    """The name and the identity of its folder of results."""
    return slide.name or Path(slide.path).stem, f"file {slide.place}"


def _marks(folder: Path) -> dict[str, str | int]:
    """What shows that a folder is as it was written: result.json's hash, and the others' sizes."""
    with output_errors(folder):
        files = [file for file in folder.glob("[!.]*") if file.is_file()]
        return {
            f.name: digest_of(f) if f.name == "result.json" else f.stat().st_size for f in files
        }


def _restored(plain: dict[str, Any]) -> Result:
    def array(kind: Any, values: object) -> Any:
        (dtype,) = typing.get_args(typing.get_args(kind)[1])
        return np.array(values, dtype)

    score = math.nan if plain["score"] is None else plain["score"]
    return msgspec.convert(plain | {"score": score}, Result, dec_hook=array)
