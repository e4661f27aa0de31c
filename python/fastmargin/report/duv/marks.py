"""How patches and foci are marked on every picture.

The paper's red and green are kept, but shape alone tells the kinds apart: malignant patches are
crossed or slashed, and benign ones are not.
"""

from dataclasses import dataclass

import numpy as np
import shapely
from numpy.typing import NDArray

from fastmargin.duv.result import Focus, Patches, Result
from fastmargin.report.overlay import BACKSLASH, SLASH, SQUARE, Key

RED, GREEN, GREY = "#ff3b1f", "#3df5c0", "#a8a8a8"

_INSET = 0.07  # of a patch's side, so that neighbours' marks do not touch


@dataclass(frozen=True, kw_only=True)
class Mark(Key):
    malignant: bool
    important: bool

    def lines(self, patches: Patches) -> list[NDArray[np.float64]]:
        """A polyline, of (x, y) in slide pixels, for each stroke on each patch of this kind."""
        mine = (patches.malignant == self.malignant) & (patches.important == self.important)
        corner = np.stack([patches.x[mine], patches.y[mine]], axis=1)[:, None]
        size = np.stack([patches.width[mine], patches.height[mine]], axis=1)[:, None]
        return [
            line
            for stroke in self.strokes
            for line in corner + size * (_INSET + (1 - 2 * _INSET) * np.array(stroke))
        ]


MARKS = (
    Mark("malignant", RED, 3, (SQUARE, SLASH, BACKSLASH), malignant=True, important=True),
    Mark("malignant, low importance", RED, 2, (SQUARE, SLASH), malignant=True, important=False),
    Mark("benign", GREEN, 1, (SQUARE,), malignant=False, important=True),
    Mark("benign, low importance", GREY, 1, (((0, 1), (1, 1)),), malignant=False, important=False),
)


def outlines(result: Result) -> list[shapely.Geometry]:
    """For each focus a polygon, or several where patches touch only at corners."""
    x, y = result.patches.x, result.patches.y
    boxes = shapely.box(x, y, x + result.patches.width, y + result.patches.height)
    return [shapely.union_all(boxes[list(focus.patches)]).simplify(0) for focus in result.foci]


def rings(geometries: list[shapely.Geometry]) -> list[NDArray[np.float64]]:
    each = shapely.get_rings(shapely.get_parts(np.array(geometries, object)))
    return [shapely.get_coordinates(ring) for ring in each]


def label_point(result: Result, focus: Focus) -> tuple[int, int]:
    """The top left corner of the focus's first patch."""
    first = focus.patches[0]
    return int(result.patches.x[first]), int(result.patches.y[first])


def close_up_patch(result: Result, focus: Focus) -> int:
    """The focus's most probably malignant patch; among equals, the nearest to its middle."""
    members, patches = np.array(focus.patches), result.patches
    x, y = patches.x[members], patches.y[members]
    distance = np.hypot(x - x.mean(), y - y.mean())
    return int(members[np.lexsort((distance, -patches.probability[members].round(2)))[0]])
