"""A result for other programs: JSON, a table of patches, and GeoJSON for QuPath."""

import csv
import dataclasses
import io
import json
from typing import Any

import numpy as np
import shapely
from PIL import ImageColor

from fastmargin.duv.result import Result
from fastmargin.report import marks


def result_json(result: Result) -> bytes:
    return json.dumps(result.to_dict(), allow_nan=False).encode() + b"\n"


def patches_csv(result: Result, name: str) -> bytes:
    patches = result.patches
    columns = {f.name: getattr(patches, f.name) for f in dataclasses.fields(patches)}
    columns = {key: v.astype(int) if v.dtype == bool else v for key, v in columns.items()}
    columns["focus"] = np.full(len(patches), "", object)
    for number, focus in enumerate(result.foci, 1):
        columns["focus"][list(focus.patches)] = number

    file = io.StringIO()
    writer = csv.writer(file)
    writer.writerow(["slide", *columns, "synthetic"])
    slide, synthetic = spreadsheet_text(name), int(result.provenance.synthetic)
    writer.writerows([slide, *row, synthetic] for row in zip(*columns.values(), strict=True))
    return file.getvalue().encode("utf-8-sig")  # without the mark, Excel misreads accents


def spreadsheet_text(text: str) -> str:
    """A leading apostrophe keeps a spreadsheet from running the cell as a formula.

    Where the list separator is a semicolon, a cell may also start after one.
    """
    parts = text.split(";")
    return ";".join(f"'{p}" if p.lstrip(' "')[:1] in tuple("=+-@") else p for p in parts)


def qupath_geojson(result: Result) -> bytes:
    """Foci as annotations and patches as tiles, in full-resolution pixels."""
    patches, prefix = result.patches, "Synthetic " if result.provenance.synthetic else ""
    features = []
    for number, focus in enumerate(result.foci, 1):
        measured: dict[str, float] = {
            "Patches": focus.size,
            "Max probability": focus.max_probability,
        }
        if focus.area_mm2 is not None:
            measured["Area mm^2"] = focus.area_mm2
        feature = _feature(marks.outline(result, focus), "annotation", True, measured)
        feature["properties"] |= {"name": f"{prefix}Focus {number}", "isLocked": True}
        features.append(feature)
    for i, box in enumerate(marks.patch_boxes(patches, slice(None))):
        measured = {
            "Probability": float(patches.probability[i]),
            "Importance": float(patches.importance[i]),
        }
        features.append(_feature(box, "tile", bool(patches.malignant[i]), measured))
    return json.dumps({"type": "FeatureCollection", "features": features}).encode() + b"\n"


def _feature(
    geometry: shapely.Geometry, kind: str, malignant: bool, measured: dict[str, float]
) -> dict[str, Any]:
    name, colour = ("Malignant", marks.RED) if malignant else ("Benign", marks.GREEN)
    return {
        "type": "Feature",
        "geometry": geometry.__geo_interface__,
        "properties": {
            "objectType": kind,
            "classification": {"name": name, "color": ImageColor.getrgb(colour)},
            "measurements": measured,
        },
    }
