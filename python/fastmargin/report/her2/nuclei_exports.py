"""Nuclei for other programs: a table, and GeoJSON for QuPath."""

import dataclasses
from collections.abc import Mapping
from typing import Any, TypeAlias

import msgspec
import numpy as np
from numpy.typing import ArrayLike, NDArray

from fastmargin.her2.nuclei.result import Nuclei
from fastmargin.report.number_tables import numbers_csv

Extra: TypeAlias = Mapping[str, ArrayLike] | None  # more columns, of numbers or flags

OUTLINE = (0, 255, 80)
_AT_ONCE = 2048
_SHORTEST_RAY_PX = 0.25  # nearer its origin, rounding could fold an outline onto itself


def nuclei_csv(nuclei: Nuclei, extra: Extra = None) -> bytes:
    columns = _columns(nuclei, extra)
    formats = {name: "%.3f" if each.dtype.kind == "f" else "%d" for name, each in columns.items()}
    return numbers_csv(formats, np.stack(list(columns.values()), 1))


def nuclei_geojson(nuclei: Nuclei, extra: Extra = None) -> bytes:
    """A detection for each row of the table, in full-resolution pixels."""
    columns = _columns(nuclei, extra)
    table = np.stack(list(columns.values()), 1).round(3)
    kind = {"objectType": "detection", "classification": {"name": "Nucleus", "color": OUTLINE}}
    chunks = []
    for start in range(0, len(nuclei), _AT_ONCE):
        part = nuclei.select(rows := slice(start, start + _AT_ONCE))
        rings = dataclasses.replace(part, rays=part.rays.clip(_SHORTEST_RAY_PX)).outlines.round(2)
        closed = np.concatenate([rings, rings[:, :1]], 1)
        features = [
            {
                "type": "Feature",
                "geometry": {"type": "Polygon", "coordinates": [ring]},
                "properties": {**kind, "measurements": dict(zip(columns, row, strict=True))},
            }
            for ring, row in zip(closed.tolist(), table[rows].tolist(), strict=True)
        ]
        chunks += [b",", msgspec.json.encode(features)[1:-1]]
    return b"".join([b'{"type":"FeatureCollection","features":[', *chunks[1:], b"]}\n"])


def _columns(nuclei: Nuclei, extra: Extra) -> dict[str, NDArray[Any]]:
    more = {name: np.asarray(values) for name, values in (extra or {}).items()}
    return {"nucleus": np.arange(len(nuclei)) + 1, **nuclei.measurements(), **more}
