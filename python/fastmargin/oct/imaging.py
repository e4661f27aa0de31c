"""The surface and the attenuation coefficient of a whole volume."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from fastmargin.oct.scans import Source, opened, whole
from fastmargin.oct.settings import planned, surface_rule
from fastmargin.ops.arrays import Array
from fastmargin.ops.attenuation import NO_TISSUE, Wanted


@dataclass(frozen=True)
class AttenuationFit:
    """Arrays of the caller's kind. The first three are (y, x, z), and NaN where there is no fit."""

    mu_per_mm: Array
    range_um: Array  # the length of tissue that the voxel's line was fitted to
    r_squared: Array  # the share of the log signal's variance there that the line explains
    surface: Array  # as `find_surface` gives it
    calibrated: bool  # if not, mu includes the slope of the system's focus and roll-off
    provenance: dict[str, Any]


def attenuation(
    volume: Source,
    voxel_um: Sequence[float] | None = None,
    refractive_index: float = 1.38,
    method: str = "adaptive",
    *,
    threads: int | None = None,
    progress: bool | None = None,
    **options: Any,
) -> Array:
    """The attenuation coefficient per mm: (y, x, z) float32, of the caller's kind and device.

    It is NaN above the surface, near the noise floor, and where there is no data.

    Args:
        volume: A (y, x, z) NumPy, torch or CuPy array, a path, or an open `Volume`.
        voxel_um: The voxel's size in y, x and z, with z in air. Needed unless a file states it.
        refractive_index: The tissue's.
        method: "adaptive", "fixed" or "depth-resolved".
        threads: The most CPU threads to use. It never changes the result.
        progress: Whether a file shows a bar on standard error; by default, if that is a terminal.

    Options:
        scale: "linear" or "db". By default an array is linear, and a file must say.
        axes: The stored order, such as "yzx". By default an array is "yxz", and a file must say.
            The result is (y, x, z) whatever this is.
        dataset: Which array, in a file of several.
        window_um: The fixed fitting range, or the least adaptive one, in tissue; 100 by default.
        calibration: A `Calibration` or its file. Without one, focus and roll-off are not corrected.
        noise_db: 10 log10 of the noise's mean linear intensity. By default it is measured.
    """
    options |= {"voxel_um": voxel_um, "refractive_index": refractive_index, "method": method}
    with planned(volume, threads, **options) as (scan, rule, _):
        return whole(scan, rule, Wanted(mu=True), threads, progress).mu


def fit_attenuation(
    volume: Source,
    voxel_um: Sequence[float] | None = None,
    refractive_index: float = 1.38,
    method: str = "adaptive",
    *,
    threads: int | None = None,
    progress: bool | None = None,
    **options: Any,
) -> AttenuationFit:
    """`attenuation`, with each fit's range and quality. The depth-resolved method has neither."""
    options |= {"voxel_um": voxel_um, "refractive_index": refractive_index, "method": method}
    with planned(volume, threads, **options) as (scan, rule, record):
        fit = whole(scan, rule, Wanted(mu=True, details=True), threads, progress)
    surface = fit.surface.clip(NO_TISSUE, None)
    return AttenuationFit(
        fit.mu, fit.range_um, fit.r_squared, surface, record["calibrated"], record
    )


def find_surface(
    volume: Source,
    voxel_um: Sequence[float] | None = None,
    *,
    scale: str | None = None,
    axes: str | None = None,
    dataset: str | None = None,
    noise_db: float | None = None,
    threads: int | None = None,
    progress: bool | None = None,
) -> Array:
    """The depth index at which tissue starts: y × x int64, and -1 where there is none.

    Reflections from a window or a coverslip are passed over. The arguments are `attenuation`'s.
    """
    with opened(volume, voxel_um, scale, axes, dataset, threads) as scan:
        found = whole(scan, surface_rule(scan, noise_db), Wanted(), threads, progress)
    return found.surface.clip(NO_TISSUE, None)
