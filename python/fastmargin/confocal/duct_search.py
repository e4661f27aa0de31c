"""Outlines found without a person. What the search cannot explain, it marks as unresolved."""

import numpy as np
import shapely

from fastmargin.confocal import ducts
from fastmargin.confocal._imaging import cv2
from fastmargin.confocal.ducts import Contour, Duct
from fastmargin.confocal.image import Gray, Image, field_grid
from fastmargin.confocal.settings import Settings
from fastmargin.confocal.walls import STAINED, WALL

_SAMPLE_UM = 3.0
_LEAST_STRUCTURE_UM2 = 800.0  # about the wall of a duct 40 µm across
_THICKEST_WALL_UM = 60.0  # a thicker one could hold lumens too bright for the threshold
# A more ragged shape is a crowd of nuclei, or has a bay that could be a lumen whose wall was lost.
_LEAST_SOLIDITY = 0.85
# Of the convex hull's perimeter. Noise that passes the threshold has a far longer boundary.
_LONGEST_BOUNDARY, _MOST_ON_EDGES = 3.0, 0.2
_MARGIN_PX = 2.0


def find_structures(walls: Gray, pixel_um: float) -> list[shapely.Polygon]:
    """Outlines of all that is stained and larger than a few nuclei, across the whole image."""
    step = max(1, round(_SAMPLE_UM / pixel_um))
    stained = ducts.closed(walls[::step, ::step] & STAINED, gap_px=2)
    large = ducts.without_small(stained, _LEAST_STRUCTURE_UM2 / (step * pixel_um) ** 2)
    grown = cv2.dilate(np.pad(large, 1), np.ones((3, 3), np.uint8))
    contours, _ = cv2.findContours(grown, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    limit = np.array(walls.shape[::-1])
    rings = [np.clip((contour[:, 0] - 1) * step + 0.5, 0, limit) for contour in contours]
    polygons = np.array([shapely.Polygon(ring) for ring in rings], object)
    pinched = ~shapely.is_valid(polygons)
    polygons[pinched] = shapely.make_valid(
        polygons[pinched], method="structure", keep_collapsed=False
    )
    return [shapely.Polygon(part.exterior) for part in shapely.get_parts(polygons) if part.area]


def ducts_in(
    structure: shapely.Polygon, walls: Gray, image: Image, settings: Settings
) -> list[Duct]:
    """Its ducts, followed by itself as unresolved unless they account for it."""
    pixel_um = image.working_um
    if ducts.is_too_large(structure, pixel_um):
        return [ducts.unresolved(structure)]
    inside, origin = ducts.cut_out(walls, structure)
    found = []
    for contour in ducts.outer_contours(inside & WALL):
        is_compact = _is_compact(contour, settings.min_wall_um2 / pixel_um**2)
        if is_compact and not _follows_field_edges(contour + origin, image):
            outline = _outline(contour + origin, ducts.GAP_UM / pixel_um)
            if (duct := ducts.measure_duct(outline, walls, image, settings)).lumens:
                found.append(duct)
                inside &= ~ducts.drawn([outline], origin, inside.shape)
    if found and all(_is_plain(duct, image) for duct in found):
        rest_um2 = np.count_nonzero(inside & STAINED) * pixel_um**2
        if rest_um2 < _LEAST_STRUCTURE_UM2:
            return found
    return [*found, ducts.unresolved(structure)]


def _is_compact(contour: Contour, least_px: float) -> bool:
    if (area := cv2.contourArea(contour)) < least_px:
        return False
    hull = cv2.convexHull(contour)
    is_smooth = cv2.arcLength(contour, True) <= _LONGEST_BOUNDARY * cv2.arcLength(hull, True)
    return is_smooth and area >= _LEAST_SOLIDITY * cv2.contourArea(hull)


def _follows_field_edges(contour: Contour, image: Image) -> bool:
    """Where a threshold lets a field's stroma through, its fat cells would pass for lumens."""
    grid, (x, y) = field_grid(image.size, image.working_um), contour[:, 0].T
    sides = ((x, grid.x_edges), (y, grid.y_edges))
    on_edge = np.any([np.isin(at, [edges, edges - 1]) for at, edges in sides], axis=0)
    hull = cv2.convexHull(contour.astype(np.int32))
    return bool(on_edge.sum() > _MOST_ON_EDGES * cv2.arcLength(hull, True))


def _is_plain(duct: Duct, image: Image) -> bool:
    """Whether it could not hide a second lumen, or shows one already."""
    height, width = image.size
    return len(duct.lumens) > 1 or bool(
        shapely.box(0, 0, width, height).contains(duct.outline)
        and duct.wall_widths_px.max() * image.working_um <= _THICKEST_WALL_UM
    )


def _outline(contour: Contour, bridged_px: float) -> shapely.Polygon:
    """Around the contour and across its breaks, with few enough vertices to be edited by hand."""
    points = cv2.approxPolyDP(contour.astype(np.int32), _MARGIN_PX / 2, closed=True)[:, 0] + 0.5
    line = shapely.LineString(np.vstack([points, points[:1]]))
    area = shapely.Polygon(line.buffer(_MARGIN_PX + bridged_px, quad_segs=2).exterior)
    largest = max(shapely.get_parts(area.buffer(-bridged_px, quad_segs=2)), key=shapely.area)
    return shapely.Polygon(shapely.get_coordinates(largest.exterior.simplify(0.3)).round(2))
