"""En face images that follow the surface. No attenuation volume is built for them."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastmargin.errors import InputError
from fastmargin.oct.calibration import Calibration
from fastmargin.oct.scans import Source, opened, whole
from fastmargin.oct.settings import fit_rule
from fastmargin.ops.arrays import to_numpy
from fastmargin.ops.attenuation import NO_DATA, NO_TISSUE, Wanted


@dataclass(frozen=True)
class EnFace:
    """The images are depths × y × x. They are NaN where there is no surface."""

    depths_um: tuple[float, ...]  # in tissue, below the surface
    oct_db: NDArray[np.float32]  # above the noise floor; as stored, if the scan shows none
    attenuation: NDArray[np.float32]  # per mm; NaN where under half of the layer has a fit
    surface: NDArray[np.int64]  # y × x depth index, or -1
    has_data: NDArray[np.bool_]  # y × x; false where nothing was scanned
    pixel_um: tuple[float, float]
    calibrated: bool
    provenance: dict[str, Any]


def en_face(
    source: Source,
    depths_um: Sequence[float] = (200.0,),
    *,
    thickness_um: float = 40.0,
    voxel_um: Sequence[float] | None = None,
    scale: str | None = None,
    axes: str | None = None,
    dataset: str | None = None,
    refractive_index: float = 1.38,
    method: str = "adaptive",
    window_um: float = 100.0,
    calibration: Calibration | str | os.PathLike[str] | None = None,
    noise_db: float | None = None,
    threads: int | None = None,
    progress: bool | None = None,
) -> EnFace:
    """Means of the intensity and the attenuation over a layer centred on each depth.

    The other arguments are `attenuation`'s. A file of any size is read once, in slabs.
    """
    try:
        depths, thickness_um = tuple(map(float, np.ravel(depths_um))), float(thickness_um)
    except (TypeError, ValueError):
        depths = ()
    if not depths:
        raise InputError("depths_um must be one number or more, and thickness_um a number")
    with opened(source, voxel_um, scale, axes, dataset, threads) as scan:
        rule, record = fit_rule(scan, method, refractive_index, window_um, calibration, noise_db)
        wanted = Wanted(depths_um=depths, thickness_um=thickness_um)
        fit = whole(scan, rule, wanted, threads, progress)
    surface = to_numpy(fit.surface)
    intensity = np.maximum(to_numpy(fit.layer_intensity), np.finfo(np.float32).tiny)
    return EnFace(
        depths_um=depths,
        oct_db=10 * np.log10(intensity) - np.float32(record["noise_db"] or 0),
        attenuation=to_numpy(fit.layer_mu),
        surface=surface.clip(NO_TISSUE, None),
        has_data=surface != NO_DATA,
        pixel_um=scan.voxel_um[:2],
        calibrated=record["calibrated"],
        provenance={**record, "thickness_um": thickness_um},
    )
