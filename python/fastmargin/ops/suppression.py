"""Non-maximum suppression of star-convex polygons."""

import math

import numpy as np
from numpy.typing import ArrayLike, NDArray

from fastmargin import _core
from fastmargin.ops.arrays import Site

SUPPRESSED, KEPT, UNDECIDED = range(3)


def suppress_polygons(
    origins: ArrayLike, rays: ArrayLike, overlap: float, *, open_from_y: float = math.inf
) -> NDArray[np.uint8]:
    """The fate of each polygon, given with the best first: N × 2 of x and y, and N × rays.

    One is `KEPT` unless it shares more than `overlap` of the smaller area with one kept before it.
    Where more will come, all at or below `open_from_y`, a fate that they could change is
    `UNDECIDED`: give those polygons again with the next. It runs on the host.
    """
    points, lengths = (np.ascontiguousarray(each, np.float32) for each in (origins, rays))
    fates = np.empty(len(lengths), np.uint8)
    with Site(fates) as site:
        exported = site.export(points), site.export(lengths)
        _core.suppress(*exported, overlap, open_from_y, site.export(fates))
    return fates
