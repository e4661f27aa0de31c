"""Generated studies, to try the software on. They say nothing of how well it does on patients.

A pure lesion is round and keeps enhancing. An upgraded one is lobed, enhances most at its rim, and
washes out. The heart enhances more than either.
"""

import io
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastmargin._extras import needs_extra
from fastmargin.dce.settings import CLASSES, SIDES
from fastmargin.io.atomic import atomic_write, make_folder
from fastmargin.io.mri import Grid

SHAPE = (24, 80, 96)
_FIELD_MM = (60, 160, 192)
# The rise of the signal in each phase, as a share of that before contrast.
_LESION = {"pure": (0, 0.55, 0.85, 1.1), "upgraded": (0, 1.6, 1.3, 1.0)}
_HEART, _GLAND = (0, 2.4, 2.0, 1.8), (0, 0.05, 0.09, 0.12)
_NOISE = 8


@dataclass(frozen=True, eq=False)
class SyntheticStudy:
    phases: NDArray[np.int16]  # phases × slices × rows × columns
    mask: NDArray[np.bool_]
    grid: Grid


def synthetic_study(
    label: str, side: str = "left", seed: int = 0, shape: tuple[int, int, int] = SHAPE
) -> SyntheticStudy:
    rng, spacing = np.random.default_rng(seed), np.divide(_FIELD_MM, shape)
    grid = Grid(shape, np.diag(spacing)[:, ::-1], ((spacing - _FIELD_MM) / 2)[::-1])
    z, y, x = np.ix_(
        *((np.arange(n) - (n - 1) / 2) * d for n, d in zip(shape, spacing, strict=True))
    )
    breasts = (np.hypot((np.abs(x) - 48) / 42, (y - 15) / 85) < 1 - (z / 90) ** 2) & (y < 15)
    chest = np.broadcast_to((y >= 15) & (np.abs(x) < 92), shape)
    heart = np.broadcast_to(np.hypot(x - 8, y - 42) < 24, shape)
    waves = (np.sin(axis / rng.uniform(3, 6) + rng.uniform(0, 7)) for axis in (x + y, y - x, z + y))
    gland = breasts & (sum(waves) > 0.5)

    dz, dy = z - rng.uniform(-10, 10), y - rng.uniform(-38, -5)
    dx = x - (1 if side == "left" else -1) * rng.uniform(36, 60)
    radius = rng.uniform(8, 12)
    lobes = np.cos(rng.integers(3, 6) * np.arctan2(dy, dx) + rng.uniform(0, 7))
    reach = radius * (1 + (0.35 if label == "upgraded" else 0.03) * lobes)
    depth = np.hypot(np.hypot(dx, dy) / reach, dz / radius)
    mask = depth < 1
    pattern = rng.uniform(0.85, 1.15) * (0.45 + 0.7 * depth if label == "upgraded" else 1)

    before = np.select([mask | gland, breasts, chest], [200, 90, 180]) * rng.uniform(0.7, 1.4)
    phases = np.empty((len(_HEART), *shape), np.int16)
    for k, phase in enumerate(phases):
        rises = [_LESION[label][k] * pattern, _HEART[k], _GLAND[k]]
        signal = before * (1 + np.select([mask, heart, gland], rises))
        phase[...] = np.abs(signal + _NOISE * rng.standard_normal(shape, np.float32))
    return SyntheticStudy(phases, mask, grid)


def write_cohort(
    folder: str | os.PathLike[str], patients: int, tested: int = 0, seed: int = 0
) -> Path:
    """NIfTI studies and masks, and their table. The last `tested` get the split test."""
    make_folder(folder)
    table = io.StringIO()
    table.write("file,mask,label,patient,split,synthetic\n")
    for number in range(patients):
        label, name = CLASSES[number % 2], f"synthetic-{number + 1:03}"
        study = synthetic_study(label, SIDES[number // 2 % 2], seed + number)
        write_nifti(Path(folder, f"{name}.nii"), study.phases, study.grid)
        write_nifti(Path(folder, f"{name}-mask.nii"), study.mask.astype(np.uint8), study.grid)
        split = "test" if number >= patients - tested else "train" if tested else ""
        table.write(f"{name}.nii,{name}-mask.nii,{label},{name},{split},yes\n")
    with atomic_write(path := Path(folder, "synthetic.csv")) as file:
        file.write(table.getvalue().encode())
    return path


def write_nifti(path: Path, voxels: NDArray[Any], grid: Grid) -> None:
    with needs_extra("dce", "writing NIfTI"):
        from nibabel import nifti1

    affine = np.eye(4)
    affine[:3] = (np.vstack([grid.steps_mm[::-1], grid.origin_mm]) * (-1, -1, 1)).T  # to RAS
    kind: Any = nifti1.Nifti1Image
    with atomic_write(path) as file:
        file.write(kind(voxels.T, affine).to_bytes())
