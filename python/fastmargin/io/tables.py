"""Tables as spreadsheets save them."""

import contextlib
import csv
import io
import itertools
import os
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from pathlib import Path

from fastmargin.errors import InputError

MAX_BYTES = 64 * 2**20
_SEPARATORS = ",;\t|"
_HEADER_SEARCH_ROWS = 100


@dataclass(frozen=True)
class Row:
    table: Path
    line: int
    cells: dict[str, str]  # by lower-case column name, stripped; "" where absent

    def error(self, cause: str) -> InputError:
        return InputError(f"{self.table}, line {self.line}: {cause}")


def read_table(
    path: str | os.PathLike[str], required: Collection[str], optional: Collection[str] = ()
) -> list[Row]:
    """The rows under the header, which is the first row to name every required column."""
    table = Path(path)
    text = _text(table)
    for separator in _SEPARATORS:
        records = _records(table, text, separator)
        if names := _header(records, required):
            wanted = [*required, *optional]
            if repeated := [name for name in wanted if names.count(name) > 1]:
                raise InputError(f"{table}: two columns are named {repeated[0]!r}")
            return list(_rows(table, records, names, wanted))
    raise InputError(f"{table}: no header row names the columns {' and '.join(required)}")


def _header(records: Iterator[tuple[int, list[str]]], required: Collection[str]) -> list[str]:
    with contextlib.suppress(InputError):  # quotes that make no sense with this separator
        for _, cells in itertools.islice(records, _HEADER_SEARCH_ROWS):
            if set(required) <= set(names := [cell.lower() for cell in cells]):
                return names
    return []


def _text(table: Path) -> str:
    try:
        if table.stat().st_size > MAX_BYTES:
            raise InputError(f"{table}: a table may take at most {MAX_BYTES // 2**20} MiB")
        return table.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise InputError(f"{table}: cannot read the table: {error.strerror}") from error
    except UnicodeDecodeError as error:
        raise InputError(f"{table}: not UTF-8 text; save it as 'CSV UTF-8'") from error


def _records(table: Path, text: str, separator: str) -> Iterator[tuple[int, list[str]]]:
    # Strict, or an unclosed quote would swallow every row after it.
    reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True, strict=True)
    line = 1
    try:
        for record in reader:
            if any(cells := [cell.strip() for cell in record]):
                yield line, cells
            line = reader.line_num + 1
    except csv.Error as error:
        raise Row(table, line, {}).error(f"a quotation mark is out of place ({error})") from error


def _rows(
    table: Path, records: Iterator[tuple[int, list[str]]], names: list[str], wanted: list[str]
) -> Iterator[Row]:
    for line, cells in records:
        named = dict(zip(names, cells, strict=False))
        row = Row(table, line, {name: named.get(name, "") for name in wanted})
        if any(cells[len(names) :]):
            raise row.error("more cells than the header has; quote a cell that holds the separator")
        if [cell.lower() for cell in cells] != names:  # a header repeated where tables were joined
            yield row
