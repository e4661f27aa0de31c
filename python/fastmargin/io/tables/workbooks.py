"""The cells of an xlsx workbook, as text."""

import contextlib
import warnings
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import openpyxl

from fastmargin.errors import InputError

MAX_UNPACKED_BYTES = 256 * 2**20


def read_sheets(path: Path) -> dict[str, list[list[str]]]:
    """The rows of each visible sheet, from row 1. A formula gives the value saved with it."""
    try:
        with zipfile.ZipFile(path) as archive:
            if sum(entry.file_size for entry in archive.infolist()) > MAX_UNPACKED_BYTES:
                raise InputError(f"a workbook may unpack to at most {MAX_UNPACKED_BYTES >> 20} MiB")
        with _workbook(path, data_only=True) as values, _workbook(path, data_only=False) as typed:
            return {
                sheet.title: list(_rows(sheet, typed[sheet.title]))
                for sheet in values.worksheets
                if sheet.sheet_state == "visible"
            }
    except InputError as error:
        raise InputError(f"{path}: {error}") from error
    except Exception as error:  # openpyxl raises every kind of exception on damaged data
        raise InputError(
            f"{path}: damaged, or not an xlsx workbook ({error}); save it as xlsx or 'CSV UTF-8'"
        ) from error


@contextlib.contextmanager
def _workbook(path: Path, *, data_only: bool) -> Iterator[Any]:
    # Its warnings are of styles and extensions that would be lost in saving.
    with warnings.catch_warnings(action="ignore"), path.open("rb") as file:
        yield openpyxl.load_workbook(file, read_only=True, data_only=data_only, keep_links=False)


def _rows(values: Any, typed: Any) -> Iterator[list[str]]:
    for sheet in (values, typed):
        sheet.reset_dimensions()  # some writers state a size that leaves rows out
    for cells, entries in zip(values.iter_rows(), typed.iter_rows(), strict=True):
        for cell, entry in zip(cells, entries, strict=True):
            if entry.data_type == "f" and cell.value is None and cell.data_type == "n":
                raise InputError(
                    f"the formula in {values.title}!{entry.coordinate} has no saved value; "
                    "open the workbook in a spreadsheet program and save it"
                )
        yield [_text(cell.value) for cell in cells]


def _text(value: object) -> str:
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    return "" if value is None else str(value)
