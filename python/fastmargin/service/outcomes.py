"""What became of a file. A failure has no result, so it cannot be read as one."""

from dataclasses import dataclass
from pathlib import Path
from typing import TypeAlias

from fastmargin.duv.result import Result


@dataclass(frozen=True)
class Classified:
    path: Path
    result: Result
    folder: Path | None = None  # of its report
    reused: bool = False  # an earlier run made it
    unsaved: Exception | None = None  # why the result could not be written


@dataclass(frozen=True)
class Failed:
    path: Path
    error: Exception


Outcome: TypeAlias = Classified | Failed
