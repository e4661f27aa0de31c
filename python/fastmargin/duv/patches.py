"""From maps of cells to lists of patches and foci."""

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from fastmargin import ops
from fastmargin.duv.result import Focus, Patches
from fastmargin.duv.settings import Settings


def list_patches(
    grid: ops.Grid,
    valid: NDArray[np.bool_],
    probability: NDArray[np.float32],
    importance: NDArray[np.float32],
    important: NDArray[np.bool_],
    settings: Settings,
) -> Patches:
    row, col = np.nonzero(valid)
    y, x, height, width = grid.boxes(row, col).T
    return Patches(
        row=row,
        col=col,
        x=x,
        y=y,
        width=width,
        height=height,
        probability=probability[valid],
        importance=importance[valid],
        malignant=probability[valid] > settings.patch_threshold,
        important=important[valid],
    )


def find_foci(
    patches: Patches, grid_shape: tuple[int, int], pixel_size_um: float | None
) -> tuple[Focus, ...]:
    if not patches.malignant.any():
        return ()
    mask = np.zeros(grid_shape, bool)
    mask[patches.row, patches.col] = patches.malignant
    groups, _ = ndimage.label(mask, np.ones((3, 3)))
    members = ndimage.value_indices(groups[patches.row, patches.col], ignore_value=0)
    foci = (_focus(patches, indices, pixel_size_um) for (indices,) in members.values())
    return tuple(sorted(foci, key=lambda focus: -focus.size))


def _focus(patches: Patches, members: NDArray[np.int64], pixel_size_um: float | None) -> Focus:
    x, y = patches.x[members], patches.y[members]
    width, height = patches.width[members], patches.height[members]
    return Focus(
        size=len(members),
        x=int(x.min()),
        y=int(y.min()),
        width=int((x + width).max() - x.min()),
        height=int((y + height).max() - y.min()),
        area_mm2=pixel_size_um and float(width @ height) * (pixel_size_um / 1000) ** 2,
        max_probability=float(patches.probability[members].max()),
        patches=tuple(members.tolist()),
    )
