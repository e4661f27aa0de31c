"""Nuclei from stable regions, and the 14 nuclear parameters."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.spatial import KDTree

from fastmargin import ops
from fastmargin.confocal.parameters import NUCLEAR, Floats, ellipse_axes, summary, unmeasured


@dataclass(frozen=True, eq=False)
class Nuclei:
    """An entry for each nucleus, in the order of the sites. Pixel (0, 0) spans 0 to 1."""

    site: NDArray[np.int64]  # index of the site that holds its centre
    x: Floats
    y: Floats
    area_px: NDArray[np.int64]
    diameter_px: Floats  # the major axis
    nearest_px: Floats  # to the nearest centre in the same site; NaN if there is none

    def __len__(self) -> int:
        return len(self.site)

    def rows_of(self, site: int) -> slice:
        return slice(*np.searchsorted(self.site, (site, site + 1)).tolist())


def nuclei_of(regions: ops.Regions, grid: ops.Grid) -> Nuclei:
    """Extremal regions nest or do not touch, so the outermost are the union's components."""
    outermost = np.flatnonzero(regions.parent < 0)
    y, x = regions.centroid[outermost].T + 0.5
    row, col = (
        np.searchsorted(edges, centres, side="right") - 1
        for edges, centres in ((grid.y_edges, y), (grid.x_edges, x))
    )
    site = row * grid.shape[1] + col
    order = np.argsort(site, kind="stable")
    site, x, y, kept = site[order], x[order], y[order], outermost[order]
    centres = np.split(np.stack([x, y], 1), np.flatnonzero(np.diff(site)) + 1)
    nearest = np.concatenate([_nearest(each) for each in centres])
    diameter, _ = ellipse_axes(*regions.covariance[kept].T)
    return Nuclei(site, x, y, regions.area[kept], diameter, nearest)


def _nearest(centres: Floats) -> Floats:
    if len(centres) < 2:
        return np.full(len(centres), np.nan)
    return np.asarray(KDTree(centres).query(centres, k=2)[0][:, 1])


def nuclear_values(
    nuclei: Nuclei, rows: slice, mask: NDArray[np.bool_], pixel_um: float, min_nuclei: int
) -> dict[str, float]:
    """Of the site that holds these rows, and whose part of the mask this is."""
    count = rows.stop - rows.start
    values = unmeasured(NUCLEAR)
    values["density_per_mm2"] = count / (mask.size * (pixel_um / 1000) ** 2)
    values["area_fraction"] = int(np.count_nonzero(mask)) / mask.size
    if count >= min_nuclei:
        values |= summary("ind", nuclei.nearest_px[rows] * pixel_um)
        values |= summary("diameter", nuclei.diameter_px[rows] * pixel_um)
    return values
