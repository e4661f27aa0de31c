"""The one way in: the header is found among titles and notes, and the rows under it are named."""

import contextlib
import csv
import functools
import io
import itertools
import os
import re
import unicodedata
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import TypeAlias

from fastmargin.errors import InputError
from fastmargin.io.tables.rows import Row, decimal_marks

MAX_BYTES = 64 * 2**20
SUFFIXES = (".csv", ".tsv", ".xlsx", ".xlsm")
_SEPARATORS = ",;\t|"
_HEADER_SEARCH_ROWS = 100
_ZIP, _OLD_EXCEL = b"PK\x03\x04", b"\xd0\xcf\x11\xe0"

Record: TypeAlias = tuple[int, list[str]]  # a line's number and its cells


@functools.lru_cache(1024)
def column_name(heading: str) -> str:
    """`Pixel size (µm)` is `pixel_size_um`."""
    text = unicodedata.normalize("NFKC", heading).casefold().replace("μ", "u")
    return re.sub(r"[\W_]+", "_", text).strip("_")


def read_table(
    path: str | os.PathLike[str], required: Collection[str], optional: Collection[str] = ()
) -> list[Row]:
    """The rows under the header, which is the first row to name every required column.

    A row holds every named column, and the `optional` ones even where the table lacks them.
    """
    table = Path(path)
    data = _bytes(table)
    read = _from_workbook if data.startswith(_ZIP) else _from_text
    if (found := read(table, data, required)) is None:
        columns = "columns" if len(required) > 1 else "column"
        raise InputError(f"{table}: no header row names the {columns} {' and '.join(required)}")
    names, wanted = found.names, [*required, *optional]
    if repeated := [name for name in wanted if names.count(name) > 1]:
        raise InputError(f"{table}: two columns are named {repeated[0]!r}")
    blank, last = dict.fromkeys([*names, *wanted], ""), list(required)[-1]
    rows = {}
    for line, cells in found.records:
        if len(cells) > len(names) and found.separator and any(cells[len(names) :]):
            cause = "more cells than the header has; quote a cell that holds the separator"
            raise Row(table, f"line {line}", {}).error(cause)
        named = blank.copy()
        named.update(zip(names, cells, strict=False))
        named.pop("", None)
        # Where tables were joined, the header comes again.
        if column_name(named[last]) != last or any(column_name(named[n]) != n for n in required):
            rows[f"{found.place} {line}"] = named
    mark = _decimal_mark(rows.values(), found.separator) if found.separator else "."
    return [Row(table, place, named, mark) for place, named in rows.items()]


@dataclass(frozen=True)
class _Body:
    names: list[str]
    records: Iterable[Record]
    place: str = "line"
    separator: str = ""


def _bytes(table: Path) -> bytes:
    try:
        with table.open("rb") as file:
            data = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise InputError(f"{table}: cannot read the table: {error.strerror}") from error
    if len(data) > MAX_BYTES:
        raise InputError(f"{table}: a table may take at most {MAX_BYTES // 2**20} MiB")
    if data.startswith(_OLD_EXCEL):
        raise InputError(f"{table}: an xls or password-protected workbook; save it as plain xlsx")
    return data


def _header(records: Iterator[Record], required: Collection[str]) -> list[str]:
    with contextlib.suppress(InputError):  # quotes that make no sense with this separator
        for _, cells in itertools.islice(records, _HEADER_SEARCH_ROWS):
            if set(required) <= set(names := [column_name(cell) for cell in cells]):
                return names
    return []


def _filled(records: Iterable[Record]) -> Iterator[Record]:
    for line, record in records:
        if any(cells := [cell.strip().strip("\u200b\ufeff") for cell in record]):
            yield line, cells


def _from_workbook(table: Path, data: bytes, required: Collection[str]) -> _Body | None:
    from fastmargin.io.tables.workbooks import read_sheets  # openpyxl is slow to import

    bodies = {}
    for title, rows in read_sheets(table).items():
        records = _filled(enumerate(rows, 1))
        if (names := _header(records, required)) and (rest := list(records)):
            bodies[title] = _Body(names, rest, f"sheet {title!r} row")
    if len(bodies) > 1:
        raise InputError(
            f"{table}: the sheets {' and '.join(map(repr, bodies))} each hold such a table; "
            "join them, or hide all but one"
        )
    return next(iter(bodies.values()), None)


def _from_text(table: Path, data: bytes, required: Collection[str]) -> _Body | None:
    try:
        text = data.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise InputError(f"{table}: not UTF-8 text; save it as 'CSV UTF-8'") from error
    if "\0" in text:
        raise InputError(
            f"{table}: cut short by a crash, or not UTF-8 text; save it as 'CSV UTF-8'"
        )
    readings = {each: _filled(_records(table, text, each)) for each in _SEPARATORS}
    headers = {each: _header(records, required) for each, records in readings.items()}
    separator = max(headers, key=lambda each: len(headers[each]))
    if not headers[separator]:
        return None
    return _Body(headers[separator], readings[separator], "line", separator)


def _records(table: Path, text: str, separator: str) -> Iterator[Record]:
    lines = io.StringIO(text, newline=None)
    # Strict, or an unclosed quote would swallow every row after it.
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)
    line = 1
    try:
        for record in reader:
            yield line, record
            line = reader.line_num + 1
    except csv.Error as error:
        cause = f"a quotation mark is out of place ({error})"
        raise Row(table, f"line {line}", {}).error(cause) from error


def _decimal_mark(rows: Iterable[dict[str, str]], separator: str) -> str:
    marks = decimal_marks(set(itertools.chain.from_iterable(map(dict.values, rows))))
    if not marks and separator != ";":
        return "."
    return marks.pop() if len(marks) == 1 else ""
