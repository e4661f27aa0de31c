"""Tables of a million rows, which one format string fills faster than a CSV writer."""

import csv
import io
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

_ROWS_AT_ONCE = 20_000


def numbers_csv(formats: Mapping[str, str], table: NDArray[Any]) -> bytes:
    """`formats` has each column's name and its % format. NaN is an empty cell."""
    csv.writer(header := io.StringIO()).writerow(formats)
    line = ",".join(formats.values()).encode() + b"\r\n"
    parts = np.split(table, range(_ROWS_AT_ONCE, len(table), _ROWS_AT_ONCE))
    rows = (line * len(part) % tuple(part.ravel().tolist()) for part in parts)
    return b"".join(
        [header.getvalue().encode("utf-8-sig"), *(r.replace(b"nan", b"") for r in rows)]
    )
