"""Where a network's result came from, and how long it took."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from fastmargin.io.tables import Row


@dataclass(frozen=True, kw_only=True)
class NetworkProvenance:
    source: str | None  # the file, or None for an array
    model: str  # its fingerprint
    device: str
    engine: str
    precision: str
    threads: int
    versions: dict[str, str]


@dataclass(frozen=True)
class Timings:
    """Of work that has no stages to tell apart."""

    total_s: float


def is_synthetic(row: "Row") -> bool:
    """By a table's column of that name, in which anything but a no is a yes."""
    return row.cells.get("synthetic", "").lower() not in ("", "0", "no", "false")
