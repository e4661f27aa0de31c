"""A row of a table, whose cells give numbers and paths, or an error that names the place."""

import math
import re
import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from fastmargin.errors import InputError
from fastmargin.io.paths import find_path

_NUMBER = re.compile(r"[+-]?(?:\d+|\d*([.,])\d+|\d+\.)(?:e[+-]?\d+)?", re.IGNORECASE)
_MAYBE_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2}([.,])\d{3}")
_GROUPED = re.compile(r"[+-]?[1-9]\d{0,2}([ ',.])\d{3}(\1\d{3})*(?!\1)([.,]\d+)?")


@dataclass(frozen=True, slots=True)
class Row:
    table: Path
    place: str  # as the user finds it again: "line 4"
    cells: dict[str, str]  # by `column_name`, stripped; "" where absent
    decimal_mark: str = "."  # "" where the table does not show it

    def error(self, cause: str) -> InputError:
        return InputError(f"{self.table}, {self.place}: {cause}")

    def number(self, column: str) -> float:
        """A finite number, with a decimal point or comma."""
        text = unicodedata.normalize("NFKC", self.cells[column]).replace("\N{MINUS SIGN}", "-")
        if (grouped := _GROUPED.fullmatch(text)) and not _MAYBE_THOUSANDS.fullmatch(text):
            return float(text.replace(grouped[1], "").replace(",", "."))
        if not _NUMBER.fullmatch(text) or math.isinf(value := float(text.replace(",", "."))):
            raise self.error(f"{column} must be a plain number, not {text!r}")
        if (match := _MAYBE_THOUSANDS.fullmatch(text)) and match[1] != self.decimal_mark:
            whole = text.replace(match[1], "")
            raise self.error(
                f"{column} {text} could be {whole} or {value}; write {whole} or {text}0"
            )
        return value

    def path(self, column: str) -> Path:
        """A file or folder that exists. A relative path starts at the table's folder."""
        if not self.cells[column]:
            raise self.error(f"the {column} is not named")
        try:
            return find_path(self.table.parent, self.cells[column])
        except InputError as error:
            raise self.error(str(error)) from error


def decimal_marks(cells: Iterable[str]) -> set[str]:
    """Those of the numbers that can be read only one way, which settle such as 1,250."""
    numbers = filter(None, map(_NUMBER.fullmatch, cells))
    return {n[1] for n in numbers if n[1] and not _MAYBE_THOUSANDS.fullmatch(n[0])}
