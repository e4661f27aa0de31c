"""GeoJSON as QuPath writes it: x and y in pixels of the full resolution, from the top left."""

import json
from collections.abc import Iterator
from typing import Any

import shapely

from fastmargin.errors import InputError
from fastmargin.io.annotations.polygons import Shape, enclosed


def geojson_shapes(data: bytes) -> Iterator[Shape]:
    planes = set()
    # The standard library's parser takes the NaN that QuPath writes for a missing measurement.
    for number, feature in enumerate(_features(json.loads(data)), 1):
        properties, geometry = feature.get("properties") or {}, feature.get("geometry") or {}
        plane = geometry.get("plane") or {}
        planes.add((plane.get("z", 0), plane.get("t", 0)))
        if len(planes) > 1:
            raise InputError("the outlines lie on several z planes or time points; export one")
        name = _name(properties).strip()
        yield Shape(f"feature {number}", (name,) if name else (), _area(geometry), properties)


def _features(node: Any) -> Iterator[dict[str, Any]]:
    match node:
        case list(members) | {"features": list(members)}:
            for member in members:
                yield from _features(member)
        case {"geometry": _} | {"type": "Feature"}:
            properties = node.get("properties") or {}
            if properties.get("objectType", properties.get("object_type")) != "root":
                yield node
            yield from _features(properties.get("childObjects", []))
        case {"type": str(), "coordinates": _} | {"geometries": _}:
            yield {"geometry": node}
        case _:
            raise InputError("this JSON is not GeoJSON; in QuPath, use 'Export objects as GeoJSON'")


def _name(properties: dict[str, Any]) -> str:
    """Of the classification, or else of the object itself."""
    match properties.get("classification"):
        case {"names": list(names)}:
            return ": ".join(names)
        case {"name": name, "parentClass": dict(parent)}:  # before QuPath 0.4
            return f"{_name({'classification': parent})}: {name}"
        case {"name": name} | (str() as name):
            return str(name)
        case other:
            return json.dumps(other) if other else str(properties.get("name") or "")


def _area(geometry: dict[str, Any]) -> Any:
    match geometry:
        case {"type": "Polygon", "coordinates": [shell, *holes]}:
            area = enclosed(shell)
            return area - shapely.union_all([enclosed(hole) for hole in holes]) if holes else area
        case {"type": "MultiPolygon", "coordinates": polygons}:
            members = [{"type": "Polygon", "coordinates": polygon} for polygon in polygons]
            return _area({"geometries": members})
        case {"geometries": members}:
            return shapely.union_all([_area(member) for member in members])
        case {"type": "LineString", "coordinates": [first, *_, last] as line} if first == last:
            return enclosed(line)
        case {"type": "Point" | "MultiPoint" | "LineString" | "MultiLineString" | "Polygon"}:
            return shapely.Polygon()
        case _:
            raise InputError(f"GeoJSON has no geometry of type {geometry.get('type')!r}")
