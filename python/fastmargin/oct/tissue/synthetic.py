"""Generated specimens, for the demo and the tests. They stand for no real tissue."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from scipy import ndimage

from fastmargin.io.atomic import atomic_write, make_folder
from fastmargin.oct import phantoms

VOXEL_UM = (25.0, 25.0, 7.0)
READING: dict[str, Any] = {"voxel_um": VOXEL_UM, "scale": "db", "axes": "yxz"}
MALIGNANT, BENIGN_DENSE, ADIPOSE = 1, 2, 3  # in a mask, where 0 is background
_DEPTH, _SURFACE = 96, 32  # voxels
_NOISE_DB = 20  # so that a byte of decibels holds the noise too

Plane = NDArray[np.float32]


def synthetic_specimen(
    shape: tuple[int, int] = (480, 480),
    *,
    voxel_um: Sequence[float] = VOXEL_UM,
    tumour: bool = True,
    seed: int = 0,
) -> tuple[NDArray[np.uint8], NDArray[np.uint8]]:
    """A (y, x, z) volume in whole decibels, and the y × x mask of its classes.

    Fat is a dark honeycomb, stroma is streaked, and tumour is mottled and attenuates most. At
    200 µm the last two are about as bright.
    """
    rng = np.random.default_rng(seed)

    def field(*grain_um: float) -> Plane:
        """Smooth noise of mean 0 and deviation 1."""
        grains = np.ceil(np.multiply(shape, voxel_um[:2]) / grain_um).astype(int) + 1
        coarse = Image.fromarray(rng.standard_normal(grains, np.float32))
        smooth = np.asarray(coarse.resize(shape[::-1], Image.Resampling.BICUBIC))
        return np.asarray((smooth - smooth.mean()) / smooth.std())

    extent_um = min(shape[0] * voxel_um[0], shape[1] * voxel_um[1])
    y, x = np.meshgrid(*(np.linspace(-1, 1, side) for side in shape), indexing="ij")
    radius = (np.abs(y) ** 2.6 + np.abs(x) ** 2.6) ** (1 / 2.6) + 0.04 * field(extent_um / 4)
    turn = rng.uniform(0, 2 * np.pi)
    bearing = np.angle((x + 1j * y) * np.exp(1j * turn) + 0.12 * field(extent_um / 5))
    third = np.digitize(bearing, (-np.pi / 3, np.pi / 3))
    classes = np.array([ADIPOSE, MALIGNANT if tumour else ADIPOSE, BENIGN_DENSE], np.uint8)
    mask = classes[third] * (radius < 0.92)

    fat_cells = rng.random(shape) < voxel_um[0] * voxel_um[1] / 130**2
    nearest = ndimage.distance_transform_edt(~fat_cells, voxel_um[:2], False, True)
    walls = sum(np.diff(nearest, axis=axis, prepend=0).any(0) for axis in (1, 2)) > 0
    streaks, mottle = field(*rng.permutation((70, 900))), field(160, 160)
    kinds = [mask == ADIPOSE, mask == BENIGN_DENSE, mask == MALIGNANT]
    mu = np.select(kinds, [1.5, 3 + 0.7 * streaks, 5.5 + 1.2 * mottle]).clip(0.5, None)
    backscatter = np.select(kinds, [0.02 + 0.2 * walls, 0.5, 1.4]) * rng.uniform(0.8, 1.25)

    top = _SURFACE + np.rint(1.5 * field(extent_um / 3)).clip(-4, 4)
    volume = phantoms.speckled_volume(
        phantoms.layers((*shape, _DEPTH), [(top, mu * (mask > 0))]),
        voxel_um=voxel_um,
        backscatter=phantoms.layers((*shape, _DEPTH), [(top, backscatter)]),
        seed=seed,
    )
    np.log10(np.maximum(volume, 10 ** (-_NOISE_DB / 10), out=volume), out=volume)
    volume *= 10
    volume += _NOISE_DB + 0.5
    return volume.astype(np.uint8), mask


def write_cohort(
    folder: str | os.PathLike[str], patients: int, shape: tuple[int, int] = (480, 480)
) -> Path:
    """A table of specimens, marked synthetic. Its volumes are to be read with READING."""
    make_folder(folder)
    lines = ["file,outlines,patient,synthetic"]
    for number in range(1, patients + 1):
        path = Path(folder, f"synthetic-{number}.npy")
        outlines = write_specimen(path, *synthetic_specimen(shape, seed=number))
        lines.append(f"{path.name},{outlines.name},synthetic-{number},yes")
    table = Path(folder, "synthetic-labels.csv")
    with atomic_write(table) as file:
        file.write("\n".join([*lines, ""]).encode())
    return table


def write_specimen(path: Path, volume: NDArray[np.uint8], mask: NDArray[np.uint8]) -> Path:
    """Gives the path of the mask, which lies beside the volume."""
    outlines = path.with_name(f"{path.stem}-mask.png")
    with atomic_write(path) as file:
        np.save(file, volume)
    with atomic_write(outlines) as file:
        Image.fromarray(mask).save(file, "PNG")
    return outlines
