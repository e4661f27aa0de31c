"""What lies in a folder of slides. A watcher polls it, since network shares send no notices."""

import fnmatch
import hashlib
import os
import re
import stat
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple, Self

from fastmargin.io import tables
from fastmargin.report.folders import OWNER_FILE

# What to pass over is listed, not what to take, so that a slide of an unknown kind is reported.
_TEMPORARY = ("tmp", "temp", "part", "partial", "filepart", "crdownload", "lock")
_NOTES = ("txt", "md", "log", "json", "geojson", "xml", "ini", "db", "html", "pdf", "md5", "fmm")
IGNORED = (
    *(".*", "~*", "*~"),
    *(f"*.{suffix}" for suffix in _TEMPORARY + _NOTES),
    *(f"*{suffix}" for suffix in tables.SUFFIXES),
)


class Version(NamedTuple):
    size: int
    modified_ns: int
    changed_ns: int  # which a writer cannot set back, as it can the other two

    @classmethod
    def of(cls, status: os.stat_result) -> Self:
        return cls(status.st_size, status.st_mtime_ns, status.st_ctime_ns)


def digest_of(path: str | Path) -> str:
    """The content tells a new specimen with an old one's size and time from a mere chmod."""
    with Path(path).open("rb") as data:
        return hashlib.file_digest(data, "sha256").hexdigest()


@dataclass
class Listing:
    files: dict[str, Version] = field(default_factory=dict)  # by path within the folder
    problems: dict[str, str] = field(default_factory=dict)  # what could not be looked at, and why
    links: list[str] = field(default_factory=list)  # to folders; they are not followed


class Inbox:
    def __init__(self, folder: Path, output: Path | None, ignore: Iterable[str]) -> None:
        self._folder, self._output = str(folder), output and str(output)
        patterns = "|".join(fnmatch.translate(pattern) for pattern in (*IGNORED, *ignore))
        self._ignored = re.compile(patterns, re.IGNORECASE)

    def look(self) -> Listing:
        listing = Listing()
        folders = [(self._folder, "")]
        while folders:
            folder, prefix = folders.pop()
            for entry in self._entries(folder, listing):
                try:
                    if entry.is_dir(follow_symlinks=False):
                        folders.append((entry.path, prefix + entry.name + "/"))
                    elif stat.S_ISREG((status := entry.stat()).st_mode):
                        listing.files[prefix + entry.name] = Version.of(status)
                    elif stat.S_ISDIR(status.st_mode):
                        listing.links.append(entry.path)
                except OSError as error:
                    listing.problems[entry.path] = f"{entry.path}: {error.strerror}"
        return listing

    def _entries(self, folder: str, listing: Listing) -> list[os.DirEntry[str]]:
        if folder == self._output:
            return []
        try:
            entries = list(os.scandir(folder))
        except OSError as error:
            listing.problems[folder] = f"{folder}: {error.strerror}"
            return []
        if any(entry.name == OWNER_FILE for entry in entries):  # an overlay is no specimen
            return []
        return [entry for entry in entries if not self._ignored.match(entry.name)]
