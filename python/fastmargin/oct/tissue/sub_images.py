"""An en face view, cut into squares, and which of them can be classified."""

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from fastmargin.errors import InputError
from fastmargin.oct.tissue.settings import Settings

if TYPE_CHECKING:
    from fastmargin.oct.enface import EnFace

MIN_SIDE_PX = 16
# Shares of a sub-image's area.
_NEGLIGIBLE = 0.05
_MIN_TISSUE = 0.5


@dataclass(frozen=True, eq=False)
class Grid:
    """As few squares as cover the scan, evenly spaced: where they do not fit, they overlap."""

    shape: tuple[int, int]  # of the scan, in A-scans
    side: tuple[int, int]  # of a square

    @property
    def counts(self) -> tuple[int, int]:
        return math.ceil(self.shape[0] / self.side[0]), math.ceil(self.shape[1] / self.side[1])

    @property
    def boxes(self) -> NDArray[np.int64]:
        """Each square's y, x, height and width, in row-major order."""
        ys, xs = (
            np.arange(count) * (size - side) // max(1, count - 1)
            for size, side, count in zip(self.shape, self.side, self.counts, strict=True)
        )
        return np.array([(y, x, *self.side) for y in ys for x in xs], np.int64)

    def sample(self, image: NDArray[Any], px: int) -> NDArray[Any]:
        """Squares × px × px of a y × x image.

        It takes the nearest A-scan, since interpolation would smooth the speckle and spread NaN.
        """
        boxes, centres = self.boxes, 2 * np.arange(px) + 1
        ys, xs = (boxes[:, k, None] + centres * self.side[k] // (2 * px) for k in (0, 1))
        return np.asarray(image[ys[:, :, None], xs[:, None, :]])


@dataclass(frozen=True, eq=False)
class SubImages:
    # Squares × depths × 2 × px × px: dB, and the root of attenuation. NaN where there is no value.
    pixels: NDArray[np.float16]
    tissue: NDArray[np.float64]  # the share of each square
    valid_fits: NDArray[np.float64]  # the share of that tissue, at the first depth
    obstacle: NDArray[np.str_]  # why it cannot be classified: "background", a reason, or ""


def lay_grid(shape: tuple[int, ...], voxel_um: tuple[float, ...], settings: Settings) -> Grid:
    side = tuple(round(1000 * settings.sub_image_mm / step) for step in voxel_um[:2])
    size = f"a sub-image of {settings.sub_image_mm:g} mm"
    if min(side) < MIN_SIDE_PX:
        raise InputError(
            f"at {max(voxel_um[:2]):g} µm between A-scans, {size} has {min(side)} of them a side; "
            f"it needs {MIN_SIDE_PX}"
        )
    if shape[0] < side[0] or shape[1] < side[1]:
        extent = " × ".join(f"{shape[k] * voxel_um[k] / 1000:.3g}" for k in (0, 1))
        raise InputError(f"the scan covers {extent} mm, which is less than {size}")
    return Grid((shape[0], shape[1]), (side[0], side[1]))


def stored_px(voxel_um: tuple[float, ...], settings: Settings) -> int:
    """The side at which a model of this spacing holds sub-images, before they are resized."""
    return min(settings.input_px, round(1000 * settings.sub_image_mm / min(voxel_um[:2])))


def cut(view: "EnFace", grid: Grid, px: int, settings: Settings) -> SubImages:
    depths = len(view.depths_um)
    pixels = np.empty((len(grid.boxes), depths, 2, px, px), np.float16)
    for depth in range(depths):
        pixels[:, depth, 0] = grid.sample(view.oct_db[depth], px)
        # Where the signal rises with depth, as inside fat cells, the fit is negative.
        pixels[:, depth, 1] = np.sqrt(np.maximum(grid.sample(view.attenuation[depth], px), 0))

    is_tissue = view.surface >= 0
    is_valid = is_tissue & np.isfinite(view.attenuation[0]) & np.isfinite(view.oct_db[0])
    tissue, valid, unscanned = (
        grid.sample(mask, px).mean((1, 2)) for mask in (is_tissue, is_valid, ~view.has_data)
    )
    valid_fits = np.divide(valid, tissue, out=np.zeros_like(valid), where=tissue > 0)
    obstacles = {  # the first that holds
        "not_scanned": unscanned > _NEGLIGIBLE,
        "background": tissue <= _NEGLIGIBLE,
        "little_tissue": tissue < _MIN_TISSUE,
        "few_valid_fits": valid_fits < settings.min_valid_fits,
    }
    obstacle = np.select(list(obstacles.values()), list(obstacles), "")
    return SubImages(pixels, tissue, valid_fits, obstacle)
