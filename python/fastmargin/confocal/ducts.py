"""The duct inside an outline, and the 19 ductal parameters."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, TypeAlias

import numpy as np
import shapely
from numpy.typing import NDArray
from scipy.spatial import KDTree

from fastmargin.confocal._imaging import cv2
from fastmargin.confocal.image import Gray, Image
from fastmargin.confocal.parameters import (
    DUCTAL,
    LUMEN_COUNT,
    Floats,
    Values,
    ellipse_axes,
    summary,
    unmeasured,
)
from fastmargin.confocal.settings import Settings
from fastmargin.confocal.walls import WALL

Contour: TypeAlias = NDArray[Any]  # n × 1 × 2: the x and y of each pixel of a boundary

MAX_SIDE_UM = 3000.0
GAP_UM = 8.0  # a break in a wall up to this wide may be the threshold's doing
_SMOOTHING_PX = 5


@dataclass(frozen=True, eq=False)
class Duct:
    """Coordinates are x and y in the image's pixels, from its top left corner."""

    outline: shapely.Polygon = field(repr=False)
    doubt: str | None  # why its lumens may be miscounted: unresolved, no_lumen or open_wall
    values: Values = field(default_factory=lambda: unmeasured(DUCTAL), repr=False)
    boundaries: tuple[Floats, ...] = field(default=(), repr=False)  # of its wall, on the outside
    lumens: tuple[Floats, ...] = field(default=(), repr=False)
    wall_widths_px: Floats = field(default_factory=lambda: np.empty(0), repr=False)
    area_px: int = 0  # with its lumens


def unresolved(outline: shapely.Polygon) -> Duct:
    """A structure that may be a duct, and that a person has yet to look at."""
    return Duct(outline, "unresolved")


def is_too_large(outline: shapely.Polygon, pixel_um: float) -> bool:
    left, top, right, bottom = outline.bounds
    return bool(max(right - left, bottom - top) * pixel_um > MAX_SIDE_UM)


def measure_duct(outline: shapely.Polygon, walls: Gray, image: Image, settings: Settings) -> Duct:
    px_um2, unit = image.working_um**2, image.reported_um
    inside, origin = cut_out(walls, outline)
    wall = without_small(inside & WALL, settings.min_wall_um2 / px_um2)
    boundaries = outer_contours(wall)
    whole = filled(boundaries, wall.shape)
    holes = without_small(whole - wall, settings.min_lumen_um2 / px_um2, connectivity=4)
    lumens = _parts(holes)

    values = unmeasured(DUCTAL) | {LUMEN_COUNT: float(len(lumens))}
    area, lumen_area = int(np.count_nonzero(whole)), int(np.count_nonzero(holes))
    values["wall_area_um2"] = (area - lumen_area) * unit**2
    values["lumen_area_um2"] = lumen_area * unit**2
    outer, inner = ([_smooth(c) + origin for c in each] for each in (boundaries, lumens))
    if boundaries:
        values |= _shape("duct", whole, outer, unit)
    if not lumens:
        return Duct(outline, "no_lumen", values, tuple(outer), area_px=area)

    # Each boundary runs as far inside its own pixels, which here is the same way: the two cancel.
    widths = KDTree(np.vstack(inner), leafsize=64).query(np.vstack(outer))[0]
    values |= summary("wall_width", widths * unit)
    values |= _shape("lumen", filled(lumens[:1], wall.shape), inner[:1], unit)
    is_open = len(lumens) == 1 and _lumens_if_mended(inside, image.working_um, settings) > 1
    doubt = "open_wall" if is_open else None
    return Duct(outline, doubt, values, tuple(outer), tuple(inner), widths, area)


def ductal_values(ducts: Sequence[Duct]) -> Values:
    """A site takes those of its duct with the most lumens, and the largest of any that tie."""
    if measured := [duct for duct in ducts if duct.area_px]:
        return max(measured, key=lambda duct: (len(duct.lumens), duct.area_px)).values
    return unmeasured(DUCTAL) | {LUMEN_COUNT: 0.0}


def cut_out(pixels: Gray, outline: shapely.Polygon) -> tuple[Gray, NDArray[np.int64]]:
    """The outline's box, with 0 outside the outline, and the x and y of the box's corner."""
    low, high = np.reshape(outline.bounds, (2, 2))
    limit = np.array(pixels.shape[::-1])
    origin = np.clip(np.floor(low), 0, limit - 1).astype(np.int64)
    (left, top), (right, bottom) = origin, np.clip(np.ceil(high), origin + 1, limit).astype(int)
    box = pixels[top:bottom, left:right]
    return box & drawn([outline], origin, box.shape), origin


def drawn(
    outlines: Sequence[shapely.Polygon], origin: NDArray[np.int64], shape: tuple[int, ...]
) -> Gray:
    """255 inside the outlines."""
    mask = np.zeros(shape, np.uint8)
    for outline in outlines:  # filled together, they would cancel where they overlap
        sixteenths = np.round(16 * (shapely.get_coordinates(outline.exterior) - origin - 0.5))
        cv2.fillPoly(mask, [sixteenths.astype(np.int32)], (255,), shift=4)
    return mask


def without_small(mask: Gray, least_px: float, connectivity: int = 8) -> Gray:
    """1 in the components of that area or more."""
    _, labels, stats, _ = cv2.connectedComponentsWithStats(mask, connectivity=connectivity)
    kept = (stats[:, cv2.CC_STAT_AREA] >= least_px).astype(np.uint8)
    kept[0] = 0
    return np.asarray(kept.take(np.asarray(labels, np.int32)))


def outer_contours(mask: Gray) -> list[Contour]:
    return list(cv2.findContours(mask, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_NONE)[0])


def filled(contours: Sequence[Contour], shape: tuple[int, ...]) -> Gray:
    mask = np.zeros(shape, np.uint8)
    cv2.drawContours(mask, contours, -1, (1,), cv2.FILLED)
    return mask


def closed(mask: Gray, gap_px: float) -> Gray:
    """With gaps of up to that width bridged."""
    reach = max(1, round(gap_px / 2))
    disc = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (2 * reach + 1,) * 2)
    result = cv2.morphologyEx(np.pad(mask, reach), cv2.MORPH_CLOSE, disc)
    return np.asarray(result[reach:-reach, reach:-reach], np.uint8)


def _parts(holes: Gray) -> list[Contour]:
    """The boundary of each, the largest first. A diagonal line of wall parts two holes."""
    _, labels, stats, _ = cv2.connectedComponentsWithStats(holes, connectivity=4)
    contours = []
    for label in 1 + np.argsort(-stats[1:, cv2.CC_STAT_AREA], kind="stable"):
        x, y, width, height = stats[label, :4].tolist()
        part = (labels[y : y + height, x : x + width] == label).view(np.uint8)
        contours.append(outer_contours(part)[0] + np.array([x, y], np.int32))
    return contours


def _lumens_if_mended(inside: Gray, pixel_um: float, settings: Settings) -> int:
    wall = without_small(inside, settings.min_wall_um2 / pixel_um**2)
    wall = closed(wall, GAP_UM / pixel_um)
    holes = filled(outer_contours(wall), wall.shape) - wall
    return len(_parts(without_small(holes, settings.min_lumen_um2 / pixel_um**2, connectivity=4)))


def _smooth(contour: Contour) -> Floats:
    """Without the pixels' staircase, whose corners would shorten distances and swell hulls."""
    steps = range(-(_SMOOTHING_PX // 2), _SMOOTHING_PX // 2 + 1)
    return np.asarray(np.mean([np.roll(contour[:, 0], step, 0) for step in steps], 0) + 0.5)


def _shape(stem: str, mask: Gray, boundaries: Sequence[Floats], unit: float) -> dict[str, float]:
    moments = cv2.moments(mask, binaryImage=True)
    major, minor = ellipse_axes(
        *(moments[key] / moments["m00"] for key in ("mu20", "mu11", "mu02"))
    )
    rings = [(boundary - boundaries[0][0]).astype(np.float32) for boundary in boundaries]
    hull = cv2.contourArea(cv2.convexHull(np.vstack(rings)))
    return {
        f"{stem}_ellipse_area_um2": float(math.pi / 4 * major * minor * unit**2),
        f"{stem}_major_um": float(major * unit),
        f"{stem}_minor_um": float(minor * unit),
        f"{stem}_eccentricity": math.sqrt(1 - (minor / major) ** 2),
        f"{stem}_solidity": sum(map(cv2.contourArea, rings)) / hull if hull else 1.0,
    }
