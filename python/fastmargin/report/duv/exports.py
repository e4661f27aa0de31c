"""A result for other programs: a table of patches, and GeoJSON for QuPath."""

import dataclasses
from collections.abc import Iterator
from typing import Any

from PIL import ImageColor

from fastmargin.duv.result import Result
from fastmargin.report import exports
from fastmargin.report.duv import marks


def patches_csv(result: Result, name: str) -> bytes:
    """Each row has the slide's label too, since benign patches alone do not clear a slide."""
    patches = result.patches
    columns = {f.name: getattr(patches, f.name).tolist() for f in dataclasses.fields(patches)}
    columns["focus"] = [None] * len(patches)
    for number, focus in enumerate(result.foci, 1):
        for index in focus.patches:
            columns["focus"][index] = number
    whole = {"slide_label": result.label, "synthetic": result.provenance.synthetic}
    rows = [
        {"slide": name, **dict(zip(columns, row, strict=True)), **whole}
        for row in zip(*columns.values(), strict=True)
    ]
    return exports.table_csv(rows, ["slide", *columns, *whole])


def objects_geojson(result: Result) -> bytes:
    """Foci as annotations and patches as tiles, in full-resolution pixels."""
    return exports.geojson_file(_features(result))


def _features(result: Result) -> Iterator[dict[str, Any]]:
    patches, prefix = result.patches, "Synthetic " if result.provenance.synthetic else ""
    malignant = "Malignant", ImageColor.getrgb(marks.RED)
    # QuPath shows no verdict, so the tiles of an indeterminate slide must not all say benign.
    name, colour = ("Not cleared", marks.GREY) if result.reason else ("Benign", marks.GREEN)
    other = name, ImageColor.getrgb(colour)
    outlined = zip(result.foci, marks.outlines(result), strict=True)
    for number, (focus, outline) in enumerate(outlined, 1):
        measured = {"Patches": focus.size, "Max probability": focus.max_probability}
        if focus.area_mm2 is not None:
            measured["Area mm^2"] = focus.area_mm2
        more = {"name": f"{prefix}Focus {number}", "isLocked": True}
        yield exports.feature(outline.__geo_interface__, "annotation", *malignant, measured, **more)
    keys = "x", "y", "width", "height", "probability", "importance", "malignant"
    for x, y, width, height, probability, importance, is_malignant in zip(
        *(getattr(patches, key).tolist() for key in keys), strict=True
    ):
        ring = (x, y), (x + width, y), (x + width, y + height), (x, y + height), (x, y)
        kind = malignant if is_malignant else other
        measured = {"Probability": probability, "Importance": importance}
        yield exports.feature({"type": "Polygon", "coordinates": [ring]}, "tile", *kind, measured)
