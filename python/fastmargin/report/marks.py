"""How patches and foci are marked on every picture.

The paper's red and green are kept, but shape alone tells the kinds apart: malignant patches are
crossed or slashed, and benign ones are not.
"""

import math
from dataclasses import dataclass

import numpy as np
import shapely
from numpy.typing import NDArray

from fastmargin.duv.result import Focus, Patches, Result

RED, GREEN, GREY = "#ff3b1f", "#3df5c0", "#a8a8a8"
VERDICT_COLOURS = {"malignant": "#b3200b", "benign": "#0b5cad", "indeterminate": "#7a5800"}

_INSET = 0.07  # of a patch's side, so that neighbours' marks do not touch
_SQUARE = ((0, 0), (1, 0), (1, 1), (0, 1), (0, 0))
_SLASH, _BACKSLASH = ((0, 1), (1, 0)), ((0, 0), (1, 1))


@dataclass(frozen=True)
class Mark:
    legend: str
    malignant: bool
    important: bool
    colour: str
    weight: int  # of the line, in screen pixels
    strokes: tuple[tuple[tuple[int, int], ...], ...]  # polylines in the unit square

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
    Mark("malignant", True, True, RED, 3, (_SQUARE, _SLASH, _BACKSLASH)),
    Mark("malignant, low importance", True, False, RED, 2, (_SQUARE, _SLASH)),
    Mark("benign", False, True, GREEN, 1, (_SQUARE,)),
    Mark("benign, low importance", False, False, GREY, 1, (((0, 1), (1, 1)),)),
)


def patch_boxes(patches: Patches, indices: list[int] | slice) -> NDArray[np.object_]:
    x, y = patches.x[indices], patches.y[indices]
    return np.asarray(shapely.box(x, y, x + patches.width[indices], y + patches.height[indices]))


def outline(result: Result, focus: Focus) -> shapely.Geometry:
    """A polygon, or several where patches touch only at corners."""
    return shapely.union_all(patch_boxes(result.patches, list(focus.patches))).simplify(0)


def rings(geometry: shapely.Geometry) -> list[NDArray[np.float64]]:
    return [
        shapely.get_coordinates(ring) for ring in shapely.get_rings(shapely.get_parts(geometry))
    ]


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


def scale_steps(result: Result) -> list[tuple[float, str]]:
    """Round lengths for a scale bar, rising: each in slide pixels, with its caption."""
    per_px = result.pixel_size_um or 1
    powers = range(math.ceil(math.log10(max(result.height, result.width) * per_px)) + 1)
    steps = []
    for length in (digit * 10**power for power in powers for digit in (1, 2, 5)):
        metric = f"{length // 1000} mm" if length >= 1000 else f"{length} µm"
        steps.append((length / per_px, metric if result.pixel_size_um else f"{length} px"))
    return steps
