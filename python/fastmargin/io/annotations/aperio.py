"""Aperio ImageScope's XML: layers of regions, in pixels of the full resolution."""

import re
from collections.abc import Iterator
from typing import Any
from xml.etree.ElementTree import Element

import numpy as np
import shapely
from defusedxml import ElementTree

from fastmargin.errors import InputError
from fastmargin.io.annotations.polygons import Shape, enclosed

_RECTANGLE, _ELLIPSE, _ARROW, _RULER = "1", "2", "3", "4"
_ELLIPSE_VERTICES = 256  # the area is then short by 1 in 10,000
_NO_NAME = re.compile(r"(layer ?\d+|description)?", re.IGNORECASE)  # what ImageScope fills in


def aperio_shapes(data: bytes) -> Iterator[Shape]:
    root = ElementTree.fromstring(data)
    if root.tag != "Annotations":
        raise InputError(f"this XML is not Aperio's: its root is {root.tag}, not Annotations")
    for number, layer in enumerate(root.findall("Annotation"), 1):
        yield from _layer_shapes(layer, f"layer {layer.get('Id', number)}")


def _layer_shapes(layer: Element, title: str) -> Iterator[Shape]:
    drawn: list[Shape] = []
    negative: list[Shape] = []
    layer_names = _names(layer, layer.get("Name", ""))
    for number, region in enumerate(layer.iter("Region"), 1):
        text = region.get("Text", "").strip()
        # In a layer that has a name, a number counts the region and is no class.
        names = layer_names + _names(region, "" if layer_names and text.isdecimal() else text)
        if region.get("Type") in (_ARROW, _RULER):
            names = ()
        where = f"{title} region {region.get('Id', number)}"
        shape = Shape(where, names, _area(region), dict(region.attrib))
        (negative if region.get("NegativeROA") == "1" else drawn).append(shape)

    areas = [shape.geometry for shape in drawn]
    index = shapely.STRtree(areas)
    for hole in negative:
        # A region that lies inside the negative one is an island, drawn on purpose.
        islands = index.query(hole.geometry, "covers")
        cut = np.setdiff1d(index.query(hole.geometry, "intersects"), islands)
        if hole.geometry.area and not len(cut):
            raise InputError(f"{hole.title}: it is negative, but cuts no region of its layer")
        for member in cut:
            areas[member] -= hole.geometry
    for shape, area in zip(drawn, areas, strict=True):
        yield Shape(shape.title, shape.names, area, shape.properties)


def _names(element: Element, own: str) -> tuple[str, ...]:
    attributes = element.findall("Attributes/Attribute")
    texts = [own, *(each.get("Value") or each.get("Name", "") for each in attributes)]
    return tuple(text.strip() for text in texts if not _NO_NAME.fullmatch(text.strip()))


def _area(region: Element) -> Any:
    kind = region.get("Type")
    if kind in (_ARROW, _RULER):
        return shapely.Polygon()
    vertices = [(vertex.attrib["X"], vertex.attrib["Y"]) for vertex in region.iter("Vertex")]
    points = np.array([[float(text.replace(",", ".")) for text in xy] for xy in vertices])
    if len(points) == 2 and kind == _RECTANGLE:
        (left, top), (right, bottom) = points
        return enclosed([(left, top), (right, top), (right, bottom), (left, bottom)])
    if len(points) == 2 and kind == _ELLIPSE:  # opposite corners of its box
        angles = np.linspace(0, 2 * np.pi, _ELLIPSE_VERTICES, endpoint=False)
        circle = np.column_stack([np.cos(angles), np.sin(angles)])
        return enclosed(points.mean(axis=0) + circle * np.ptp(points, axis=0) / 2)
    return enclosed(points)
