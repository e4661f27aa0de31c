"""Nuclei for other programs: a table, and GeoJSON for QuPath."""

import dataclasses
from collections.abc import Iterator, Mapping
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray
from PIL import ImageColor

from fastmargin.her2.nuclei.result import Nuclei
from fastmargin.report import exports
from fastmargin.report.her2.nuclei.pictures import OUTLINE

Extra: TypeAlias = Mapping[str, ArrayLike] | None  # more columns, of numbers or flags

_AT_ONCE = 2048
_SHORTEST_RAY_PX = 0.25  # nearer its origin, rounding could fold an outline onto itself


def nuclei_csv(nuclei: Nuclei, extra: Extra = None) -> bytes:
    columns = _columns(nuclei, extra)
    formats = {name: "%.3f" if each.dtype.kind == "f" else "%d" for name, each in columns.items()}
    return exports.numbers_csv(formats, np.stack(list(columns.values()), 1))


def nuclei_geojson(nuclei: Nuclei, extra: Extra = None) -> bytes:
    """A detection for each row of the table, in full-resolution pixels."""
    return exports.geojson_file(_features(nuclei, _columns(nuclei, extra)))


def _features(nuclei: Nuclei, columns: dict[str, NDArray[Any]]) -> Iterator[dict[str, Any]]:
    table, colour = np.stack(list(columns.values()), 1).round(3), ImageColor.getrgb(OUTLINE)
    for start in range(0, len(nuclei), _AT_ONCE):
        part = nuclei.select(rows := slice(start, start + _AT_ONCE))
        rings = dataclasses.replace(part, rays=part.rays.clip(_SHORTEST_RAY_PX)).outlines.round(2)
        closed = np.concatenate([rings, rings[:, :1]], 1)
        for ring, row in zip(closed, table[rows], strict=True):
            geometry = {"type": "Polygon", "coordinates": [ring.tolist()]}
            measured = dict(zip(columns, row.tolist(), strict=True))
            yield exports.feature(geometry, "detection", "Nucleus", colour, measured)


def _columns(nuclei: Nuclei, extra: Extra) -> dict[str, NDArray[Any]]:
    more = {name: np.asarray(values) for name, values in (extra or {}).items()}
    return {"nucleus": np.arange(len(nuclei)) + 1, **nuclei.measurements(), **more}
