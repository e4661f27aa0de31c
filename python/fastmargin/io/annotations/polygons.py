"""Drawn shapes: their classes, their place on the image, and their area within boxes."""

import functools
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import shapely
from numpy.typing import ArrayLike

from fastmargin.errors import InputError
from fastmargin.io.annotations.base import Floats, Outline, Outlines
from fastmargin.io.problems import Problems
from fastmargin.io.spellings import Spellings

# A hand strays a little over the edge. Outlines of another image, or at another scale, go far.
_OVERHANG = 0.1
_FARTHEST = 1e12  # in pixels; products of coordinates must not overflow
_PIECE_VERTICES = 128
_PIECE_SIDE = 4.0  # in pixels: vertices that crowd closer are not parted by cutting


@dataclass(frozen=True)
class Shape:
    title: str  # as the user finds it again: "feature 3"
    names: tuple[str, ...]  # all that the file calls it
    geometry: Any  # empty for a point or an open line
    properties: Mapping[str, Any]


def enclosed(ring: ArrayLike) -> Any:
    """All that a ring of x, y points goes round, once or more, closed or not."""
    points = np.asarray(ring, np.float64)
    if len(points) < 3:
        return shapely.Polygon()
    if not (np.abs(points) < _FARTHEST).all():
        raise InputError("a coordinate is not a finite number, or is far beyond any image")
    polygon = shapely.polygons(points[:, :2])
    if polygon.is_valid:
        return polygon
    return shapely.make_valid(polygon, method="structure", keep_collapsed=False)


def polygon_outlines(
    shapes: Sequence[Shape], known: Spellings, size: tuple[int, int], default: str | None
) -> Outlines:
    # Points and lines without a name are marks and measurements, unless they are all there is.
    shapes = [shape for shape in shapes if shape.names or shape.geometry.area] or shapes
    unnamed = known.get("") or (None if any(shape.names for shape in shapes) else default)
    outlines = []
    with Problems() as problems:
        for shape in shapes:
            with problems.noted():
                label = _class_of(shape, known, unnamed)
                outlines.append(Outline(label, _within(shape, size), shape.properties))
    drawn: dict[str, list[Any]] = {}
    for outline in outlines:
        drawn.setdefault(outline.label, []).append(outline.geometry)
    regions = {label: _Polygons(geometries) for label, geometries in drawn.items()}
    return Outlines({**dict.fromkeys(known.classes), **regions}, tuple(outlines))


def _class_of(shape: Shape, known: Spellings, unnamed: str | None) -> str:
    for name in shape.names:
        if known.get(name) is None:
            raise InputError(f"{shape.title}: the class {name!r} is none of {known.listed}")
    if len({known.get(name) for name in shape.names}) > 1:
        raise InputError(f"{shape.title}: it is called both {' and '.join(shape.names)}")
    if (label := known.get(shape.names[0]) if shape.names else unnamed) is None:
        raise InputError(f"{shape.title}: it has no class; give it one of {known.listed}")
    return label


def _within(shape: Shape, size: tuple[int, int]) -> Any:
    if not shape.geometry.area:
        raise InputError(f"{shape.title}: a point or an open line encloses no area")
    height, width = size
    left, top, right, bottom = shape.geometry.bounds
    overhang = max(-left / width, -top / height, right / width - 1, bottom / height - 1)
    if overhang <= 0:
        return shape.geometry
    parts = shapely.get_parts(shape.geometry & shapely.box(0, 0, width, height))
    inside = shapely.union_all(parts[shapely.area(parts) > 0])
    if overhang > _OVERHANG or inside.is_empty:
        raise InputError(
            f"{shape.title}: at x {left:.0f} to {right:.0f} and y {top:.0f} to {bottom:.0f}, it "
            f"lies outside the image of {width} × {height} pixels; was it drawn on another image, "
            "or at another scale?"
        )
    return inside


class _Polygons:
    def __init__(self, geometries: list[Any]) -> None:
        self._geometries = geometries

    @functools.cached_property
    def _index(self) -> Any:
        union = shapely.disjoint_subset_union_all(self._geometries)
        return shapely.STRtree(list(_pieces(union)))

    def areas(self, boxes: Floats) -> Floats:
        y, x, height, width = boxes.T
        rectangles = shapely.box(x, y, x + width, y + height)
        box, piece = self._index.query(rectangles)
        pieces, rectangles = self._index.geometries[piece], rectangles[box]
        shapely.prepare(pieces)
        areas = np.where(shapely.covers(pieces, rectangles), height[box] * width[box], 0.0)
        cut = (areas == 0) & shapely.intersects(pieces, rectangles)
        areas[cut] = shapely.area(shapely.intersection(pieces[cut], rectangles[cut]))
        return np.bincount(box, areas, len(boxes)).astype(np.float64)


def _pieces(geometry: Any) -> Iterator[Any]:
    """Halved until each is simple, so that the cost of a box does not grow with the outline."""
    for part in shapely.get_parts(geometry):
        if not part.area:
            continue
        left, top, right, bottom = part.bounds
        is_small = max(right - left, bottom - top) <= _PIECE_SIDE
        if is_small or shapely.get_num_coordinates(part) <= _PIECE_VERTICES:
            yield part
            continue
        x, y = (left + right) / 2, (top + bottom) / 2
        if right - left > bottom - top:
            halves = shapely.box([left, x], top, [x, right], bottom)
        else:
            halves = shapely.box(left, [top, y], right, [y, bottom])
        yield from _pieces(shapely.intersection(part, halves))
