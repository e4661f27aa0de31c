"""What a caller says about an image's ducts."""

import os
from collections.abc import Sequence
from typing import Literal, TypeAlias

import numpy as np
import shapely
from numpy.typing import ArrayLike

from fastmargin.confocal.ducts import MAX_SIDE_UM, is_too_large
from fastmargin.errors import InputError
from fastmargin.io.annotations import read_outlines
from fastmargin.ops.arrays import whole_number

# A word, a file of outlines, or a polygon of x and y for each duct.
Ducts: TypeAlias = str | os.PathLike[str] | Sequence[ArrayLike]
DuctMode: TypeAlias = Literal["auto", "given", "skip"]

WORDS = ("auto", "none", "skip")
DUCT, UNRESOLVED = "Duct", "Unresolved"  # the classes in QuPath
_SPELLINGS = {"": DUCT, "duct": DUCT, "ducts": DUCT, "unresolved": UNRESOLVED}


def duct_mode(ducts: Ducts) -> DuctMode:
    if isinstance(ducts, str) and ducts in ("auto", "skip"):
        return "auto" if ducts == "auto" else "skip"
    return "given"


def checked_threshold(threshold: int | None) -> int | None:
    if threshold is not None and not 1 <= whole_number("duct_threshold", threshold) <= 254:
        raise InputError(f"duct_threshold must be a grey level from 1 to 254, not {threshold}")
    return None if threshold is None else int(threshold)


def given_outlines(
    ducts: Ducts, size: tuple[int, int], pixel_um: float
) -> list[tuple[str, shapely.Polygon]]:
    """The class of each, and its outer ring: the threshold finds the lumens."""
    if isinstance(ducts, str) and ducts in WORDS:
        return []
    if isinstance(ducts, str | os.PathLike):
        name, outlines = os.fsdecode(ducts), _from_file(ducts, size)
    elif isinstance(ducts, Sequence | np.ndarray):
        name, outlines = "ducts", [(DUCT, _polygon(vertices)) for vertices in ducts]
    else:
        raise InputError(f"ducts must be {', '.join(WORDS)}, a file or polygons, not {ducts!r}")
    frame = shapely.box(0, 0, size[1], size[0])
    for number, (label, outline) in enumerate(outlines, 1):
        if not frame.intersects(outline):
            raise InputError(f"{name}: outline {number} lies outside the image; give it in pixels")
        if label == DUCT and is_too_large(outline, pixel_um):
            raise InputError(
                f"{name}: outline {number} is over {MAX_SIDE_UM:,.0f} µm across; draw one a duct"
            )
    return outlines


def _from_file(
    path: str | os.PathLike[str], size: tuple[int, int]
) -> list[tuple[str, shapely.Polygon]]:
    polygons = read_outlines(path, _SPELLINGS, size, default=DUCT).polygons
    if polygons is None:
        raise InputError(f"{path}: ducts need polygons, from GeoJSON or Aperio XML, not a mask")
    return [
        (outline.label, shapely.Polygon(part.exterior))
        for outline in polygons
        for part in shapely.get_parts(outline.geometry)
    ]


def _polygon(vertices: ArrayLike) -> shapely.Polygon:
    try:
        points = np.asarray(vertices, np.float64)
    except (TypeError, ValueError):
        points = np.empty(0)
    if points.shape[1:] != (2,) or len(points) < 3 or not (np.abs(points) < 2**24).all():
        raise InputError("a duct's outline must be three or more pairs of x and y, in pixels")
    return shapely.Polygon(points)
