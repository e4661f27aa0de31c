"""The cells of an xlsx workbook, as text."""

import contextlib
import itertools
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import openpyxl

from fastmargin.errors import InputError
from fastmargin.io.common.quiet import without_warnings

MAX_UNPACKED_BYTES = 256 * 2**20
MAX_CELLS = 50_000_000  # in a sheet, with the empty ones before and between them
_EMPTY_ROW_CELLS = 40  # so that rows end about where a spreadsheet's do


def read_sheets(path: Path) -> dict[str, list[list[str]]]:
    """The rows of each visible sheet, from row 1. A formula gives the value saved with it."""
    try:
        with zipfile.ZipFile(path) as archive:
            if sum(entry.file_size for entry in archive.infolist()) > MAX_UNPACKED_BYTES:
                raise InputError(f"a workbook may unpack to at most {MAX_UNPACKED_BYTES >> 20} MiB")
        return _sheets(path)
    except InputError as error:
        raise InputError(f"{path}: {error}") from error
    except Exception as error:  # openpyxl raises every kind of exception on damaged data
        raise InputError(
            f"{path}: damaged, or not an xlsx workbook; save it as xlsx or 'CSV UTF-8'"
        ) from error


def _sheets(path: Path) -> dict[str, list[list[str]]]:
    """openpyxl gives either formulas or their values, so a sheet that has any is read twice."""
    sheets: dict[str, list[list[str]]] = {}
    formulas: dict[str, dict[int, list[Any]]] = {}
    with _workbook(path, data_only=False) as book:
        for sheet in (sheet for sheet in book.worksheets if sheet.sheet_state == "visible"):
            rows = sheets[sheet.title] = []
            for y, cells in enumerate(_rows(sheet)):
                rows.append([_text(cell.value) for cell in cells])
                if found := [cell for cell in cells if cell.data_type == "f"]:
                    formulas.setdefault(sheet.title, {})[y] = found
    for title, by_row in formulas.items():
        with _workbook(path, data_only=True) as book:
            for y, cells in enumerate(itertools.islice(_rows(book[title]), max(by_row) + 1)):
                for formula in by_row.get(y, ()):
                    saved = cells[formula.column - 1]
                    if saved.value is None and saved.data_type == "n":
                        raise InputError(
                            f"the formula in {title}!{formula.coordinate} has no saved value; "
                            "open the workbook in a spreadsheet program and save it"
                        )
                    sheets[title][y][formula.column - 1] = _text(saved.value)
    return sheets


@contextlib.contextmanager
def _workbook(path: Path, *, data_only: bool) -> Iterator[Any]:
    with without_warnings(), path.open("rb") as file:
        yield openpyxl.load_workbook(file, read_only=True, data_only=data_only, keep_links=False)


def _rows(sheet: Any) -> Iterator[Any]:
    sheet.reset_dimensions()  # some writers state a size that leaves rows out
    count = 0
    for cells in sheet.iter_rows():
        if (count := count + (len(cells) or _EMPTY_ROW_CELLS)) > MAX_CELLS:
            raise InputError(f"a sheet may span at most {MAX_CELLS:,} cells")
        yield cells


def _text(value: object) -> str:
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    return "" if value is None else str(value)
