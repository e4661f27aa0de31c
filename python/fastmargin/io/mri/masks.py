"""A lesion's mask, brought from its own grid to a study's."""

import itertools
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastmargin.errors import InputError
from fastmargin.io.mri.failures import discreetly
from fastmargin.io.mri.files import read_volumes
from fastmargin.io.mri.grid import Grid, Volumes

_MOST_OUTSIDE = 0.1  # of a mask's voxels


def read_mask(
    path: str | os.PathLike[str], grid: Grid, segment: str | int | None = None
) -> NDArray[np.bool_]:
    """Where the centres of the grid's voxels lie in the mask. It is never empty.

    A file of several segments needs `segment`: in a Slicer segmentation a name, or a number from
    1 in the order of its list; in a label map a value.
    """
    with discreetly(Path(path)):
        volumes, header = read_volumes(Path(path))
        wanted = None if segment is None else str(segment).strip()
        if "Segment0_ID" in header:
            mask = _segment(volumes, header, wanted)
        else:
            mask = _label(volumes, wanted)
        # Slicer saves a segmentation with nothing in it as one voxel.
        if mask.size == 1 or not mask.any():
            raise InputError("the mask is empty")
        return _resampled(mask, volumes.grid, grid)


def _segment(volumes: Volumes, header: Mapping[str, Any], wanted: str | None) -> NDArray[np.bool_]:
    for key in ("Segmentation_SourceRepresentation", "Segmentation_MasterRepresentation"):
        if header.get(key) == "Fractional labelmap":
            raise InputError("it is a fractional label map; save it as a binary one")
    count = next(n for n in itertools.count() if f"Segment{n}_ID" not in header)
    names = [header.get(f"Segment{n}_Name", "").casefold() for n in range(count)]
    chosen = [n for n in range(count) if wanted is None or names[n] == wanted.casefold()]
    chosen = chosen or [n for n in range(count) if str(n + 1) == wanted]
    if len(chosen) != 1:  # names are free text, so none is quoted
        raise InputError(
            f"it has {count} segments; give the lesion's as `segment`, by its name or by a number "
            f"from 1 to {count}"
        )
    if volumes.voxels[0].size == 1:
        raise InputError("the mask is empty")
    # Before layers were shared, each segment had its own, and no value was recorded.
    layer = volumes.voxels[int(header.get(f"Segment{chosen[0]}_Layer", chosen[0]))]
    value = header.get(f"Segment{chosen[0]}_LabelValue")
    return np.asarray(layer != 0 if value is None else layer == int(value))


def _label(volumes: Volumes, wanted: str | None) -> NDArray[np.bool_]:
    if len(volumes.voxels) > 1:
        raise InputError(f"a mask is one volume, but this file has {len(volumes.voxels)}")
    (labels,) = volumes.voxels
    values = np.unique(labels[labels != 0])
    chosen = [value for value in values if wanted in (None, f"{value:g}")]
    if len(values) and (len(chosen) != 1 or not np.isfinite(chosen[0])):
        listed = ", ".join(f"{value:g}" for value in values[:8]) + ", ..." * (len(values) > 8)
        raise InputError(f"the mask has the values {listed}; give the lesion's as `segment`")
    return np.asarray(labels == chosen[0] if chosen else labels != 0)


def _resampled(mask: NDArray[np.bool_], own: Grid, grid: Grid) -> NDArray[np.bool_]:
    held = np.flatnonzero(mask.any((1, 2)))
    voxels = np.concatenate([np.insert(np.argwhere(mask[z]), 0, z, 1) for z in held])
    at = grid.index(own.position_mm(voxels))
    outside = ((at < -0.5) | (at > np.subtract(grid.shape, 0.5))).any(1).mean()
    if outside > _MOST_OUTSIDE:
        raise InputError(
            f"the mask misses the image: {outside:.0%} of it lies outside; is it of another study?"
        )
    reach = np.abs(own.steps_mm @ np.linalg.inv(grid.steps_mm)).sum(0) / 2 + 1
    low = np.maximum(at.min(0) - reach, 0).astype(int)
    high = np.minimum(at.max(0) + reach + 1, grid.shape).astype(int)
    result = np.zeros(grid.shape, bool)
    plane = np.moveaxis(np.mgrid[:1, low[1] : high[1], low[2] : high[2]][:, 0], 0, -1)
    for z in range(low[0], high[0]):
        plane[..., 0] = z
        # A centre on the edge of two voxels goes the same way whatever a format has rounded.
        nearest = np.floor(own.index(grid.position_mm(plane)) + 0.501).astype(int)
        inside = ((nearest >= 0) & (nearest < own.shape)).all(-1)
        result[z, low[1] : high[1], low[2] : high[2]][inside] = mask[tuple(nearest[inside].T)]
    if not result.any():
        raise InputError("the mask misses the image: it covers the centre of no voxel")
    return result
