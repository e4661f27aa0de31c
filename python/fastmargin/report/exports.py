"""Files for other programs: JSON, tables for a spreadsheet, and GeoJSON for QuPath."""

import csv
import io
import json
import math
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from fastmargin.report.wording import printable

if TYPE_CHECKING:
    from numpy.typing import NDArray

_ENCODING = "utf-8-sig"  # without the mark, Excel misreads accents
_ROWS_AT_ONCE = 20_000


def json_file(found: Mapping[str, Any]) -> bytes:
    return json.dumps(found, allow_nan=False).encode() + b"\n"


def table_csv(rows: Sequence[Mapping[str, Any]], columns: Iterable[str] = ()) -> bytes:
    """`columns` is the header of a table that may have no rows. NaN is an empty cell."""
    writer = csv.writer(file := io.StringIO())
    writer.writerow(map(_cell, columns or rows[0]))
    writer.writerows(map(_cell, row.values()) for row in rows)
    return file.getvalue().encode(_ENCODING)


def numbers_csv(formats: Mapping[str, str], table: "NDArray[Any]") -> bytes:
    """For a million rows, which one format string fills faster than a CSV writer.

    `formats` has each column's name and its % format. NaN is an empty cell.
    """
    line = ",".join(formats.values()).encode() + b"\r\n"
    parts = (table[start : start + _ROWS_AT_ONCE] for start in range(0, len(table), _ROWS_AT_ONCE))
    rows = (line * len(part) % tuple(part.ravel().tolist()) for part in parts)
    return b"".join([table_csv([], formats), *(text.replace(b"nan", b"") for text in rows)])


def spreadsheet_text(text: str) -> str:
    """A leading apostrophe keeps a spreadsheet from running the cell as a formula.

    Where the list separator is a semicolon, a cell may also start after one.
    """
    parts = text.split(";")
    return ";".join(f"'{p}" if p.lstrip(' "')[:1] in tuple("=+-@") else p for p in parts)


def feature(
    geometry: Mapping[str, Any],
    kind: str,
    name: str,
    colour: Sequence[int],
    measured: Mapping[str, float],
    /,
    **more: object,
) -> dict[str, Any]:
    """A QuPath "annotation", "tile" or "detection" of the class `name`.

    QuPath reads a measurement as a number and has no null, so unknown ones are left out.
    """
    if not math.isfinite(sum(measured.values())):
        measured = {key: value for key, value in measured.items() if math.isfinite(value)}
    classified = {"name": name, "color": colour}
    properties = {"objectType": kind, "classification": classified, "measurements": measured}
    return {"type": "Feature", "geometry": geometry, "properties": properties | more}


def geojson_file(features: Iterable[Mapping[str, Any]]) -> bytes:
    from msgspec.json import encode

    file, comma = io.BytesIO(), b""
    file.write(b'{"type":"FeatureCollection","features":[')
    for each in features:  # one at a time, each is freed before the garbage collector sees it
        file.write(comma + encode(each))
        comma = b","
    file.write(b"]}\n")
    return file.getvalue()


def _cell(value: Any) -> Any:
    if isinstance(value, str):
        return spreadsheet_text(printable(value))
    if isinstance(value, float):
        return f"{value:.9g}" if math.isfinite(value) else ""  # all that a float32 holds
    return int(value) if isinstance(value, bool) else value
