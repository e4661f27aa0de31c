"""A file's format, by its first bytes."""

import re
from collections.abc import Mapping
from pathlib import Path

TIFF = rb"II[*+]\0|MM\0[*+]"
_BYTES = 520  # HDF5's may follow a block of 512


def first_match(path: Path, signatures: Mapping[str, bytes]) -> str | None:
    with path.open("rb") as file:
        start = file.read(_BYTES)
    return next((name for name, each in signatures.items() if re.match(each, start, re.S)), None)
