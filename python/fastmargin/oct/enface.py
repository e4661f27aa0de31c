"""En face images that follow the surface. No attenuation volume is built for them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastmargin.errors import InputError
from fastmargin.oct.scans import Source, whole
from fastmargin.oct.settings import Plan, planned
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
    threads: int | None = None,
    progress: bool | None = None,
    **options: Any,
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
    with planned(source, threads, **options) as plan:
        return layers_of(plan, depths, thickness_um, threads, progress)


def layers_of(
    plan: Plan,
    depths_um: Sequence[float],
    thickness_um: float,
    threads: int | None,
    progress: bool | None,
) -> EnFace:
    scan, rule, record = plan
    wanted = Wanted(depths_um=depths_um, thickness_um=thickness_um)
    fit = whole(scan, rule, wanted, threads, progress)
    surface = to_numpy(fit.surface)
    intensity = np.maximum(to_numpy(fit.layer_intensity), np.finfo(np.float32).tiny)
    return EnFace(
        depths_um=tuple(depths_um),
        oct_db=10 * np.log10(intensity) - np.float32(record["noise_db"] or 0),
        attenuation=to_numpy(fit.layer_mu),
        surface=surface.clip(NO_TISSUE, None),
        has_data=surface != NO_DATA,
        pixel_um=scan.voxel_um[:2],
        calibrated=record["calibrated"],
        provenance={**record, "thickness_um": thickness_um},
    )
