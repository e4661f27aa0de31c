"""Fitting a calibration to scans of a microsphere suspension and of a mirror."""

import dataclasses
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from fastmargin.errors import InputError
from fastmargin.oct.calibration import Calibration
from fastmargin.oct.scans import Scan, Source, opened, spread
from fastmargin.oct.settings import surface_rule
from fastmargin.ops.arrays import to_numpy
from fastmargin.ops.attenuation import Wanted, fit_rows

ROWS = 32  # B-scans read from each scan
# Lengths are in air.
ZERO_DELAY_UM = 60  # the artefact at the top of a scan is no mirror
PEAK_UM = 15  # a mirror's peak is summed over this on each side
APART_UM = 100  # mirror positions closer than this are one
BELOW_SURFACE_UM = 50
LEAST_SUSPENSION_UM = 500
MOST_MISFIT_DB = 1.0  # RMS
MOST_UNCERTAINTY = 0.1  # of the focus and the Rayleigh length, over the Rayleigh length

Floats = NDArray[np.float64]


def calibrate(
    microspheres: Source,
    mirrors: Sequence[Source],
    *,
    voxel_um: Sequence[float] | None = None,
    scale: str | None = None,
    axes: str | None = None,
    dataset: str | None = None,
    noise_db: float | None = None,
) -> Calibration:
    """Fit the roll-off to the mirror's peaks, and then the confocal function to the suspension.

    Args:
        microspheres: A scan of a dilute suspension, with the focus where it is for tissue.
        mirrors: Scans of a mirror kept in focus, which between them show three depths or more.
        noise_db: The microsphere scan's noise floor. It and the rest are as for `attenuation`.
    """
    if not isinstance(mirrors, list | tuple):
        raise InputError("mirrors must be a list of scans")
    peaks = []
    with opened(microspheres, voxel_um, scale, axes, dataset) as suspension:
        bare = Calibration(0, 1, scan_depth_um=suspension.shape[2] * suspension.voxel_um[2])
        for number, source in enumerate(mirrors, 1):
            with opened(source, voxel_um, scale, axes, dataset) as scan:
                bare.require_depth(scan.shape[2] * scan.voxel_um[2])
                peaks += _mirror_peaks(scan, number)
        linear, quadratic = _fit_roll_off(*np.reshape(peaks, (-1, 2)).T)
        bare = dataclasses.replace(bare, roll_off_db_per_mm=linear, roll_off_db_per_mm2=quadratic)
        depth_um, signal = _suspension_profile(suspension, noise_db)
    focus_um, rayleigh_um = _fit_focus(depth_um, 10 * np.log10(signal / bare.roll_off(depth_um)))
    return dataclasses.replace(bare, focus_um=focus_um, rayleigh_um=rayleigh_um)


def _mirror_peaks(scan: Scan, number: int) -> list[tuple[float, float]]:
    """Each B-scan's depth in um and energy in dB, which unlike a height holds between samples."""
    air_um, z = scan.voxel_um[2], np.arange(scan.shape[2])
    peaks = []
    for y in spread(scan.shape[0], ROWS):
        light = np.nan_to_num(scan.linear(to_numpy(scan.b_scan(y))).astype(float), posinf=0)
        at = np.where(z * air_um < ZERO_DELAY_UM, 0, light).argmax(axis=1)
        near = np.abs(z - at[:, None]) <= max(1, PEAK_UM / air_um)
        floor = np.median(light, axis=1)
        energy = ((light - floor[:, None]) * near).sum(axis=1)
        # Speckle in tissue passes the first test, but holds little of its A-scan's light.
        clear = (energy > 100 * floor) & (energy > 0.25 * (light - floor[:, None]).sum(axis=1))
        if 2 * clear.sum() > len(clear):
            peaks.append((np.median(at[clear]) * air_um, 10 * np.log10(np.median(energy[clear]))))
    if not peaks:
        raise InputError(f"mirror scan {number} shows no single bright reflection")
    return peaks


def _fit_roll_off(depth_um: Floats, energy_db: Floats) -> tuple[float, float]:
    depths = np.count_nonzero(np.diff(np.sort(depth_um), prepend=-np.inf) > APART_UM)
    if depths < 3:
        raise InputError(
            f"the roll-off needs the mirror at 3 depths or more, over {APART_UM} um apart, "
            f"and the scans show {depths}"
        )
    terms = np.polyfit(depth_um / 1000, energy_db, 2)
    _require_fit("the mirror's peaks", np.polyval(terms, depth_um / 1000) - energy_db)
    return -float(terms[1]), -float(terms[0])


def _suspension_profile(scan: Scan, noise_db: float | None) -> tuple[Floats, Floats]:
    """Depths in um, and the mean signal there less the noise."""
    rule = surface_rule(scan, noise_db)
    depth_um = np.arange(scan.shape[2]) * scan.voxel_um[2]
    sums, counts = np.zeros((2, len(depth_um)))
    for y in spread(scan.shape[0], ROWS):
        stored = to_numpy(scan.b_scan(y))
        top = fit_rows(stored[None], rule, Wanted()).surface.T
        light = scan.linear(stored)
        inside = (top >= 0) & (depth_um >= top * scan.voxel_um[2] + BELOW_SURFACE_UM)
        inside &= np.isfinite(light)
        sums += light.sum(axis=0, where=inside, dtype=float)
        counts += inside.sum(axis=0)
    signal = sums / np.maximum(counts, 1) - rule.noise
    usable = (2 * counts > counts.max()) & (signal > rule.noise)
    if usable.sum() * scan.voxel_um[2] < LEAST_SUSPENSION_UM:
        raise InputError(
            f"the microsphere scan shows under {LEAST_SUSPENSION_UM} um of suspension above the "
            "noise; if the noise floor is not in view, give it as noise_db (--noise-db)"
        )
    return depth_um[usable], signal[usable]


def _fit_focus(depth_um: Floats, signal_db: Floats) -> tuple[float, float]:
    """The suspension's own level and attenuation are a line in dB, which is projected out."""
    from scipy.optimize import least_squares

    line = np.linalg.qr(np.vander(depth_um, 2))[0]

    def misfit(terms: Floats) -> Floats:
        rest = signal_db + 10 * np.log10(1 + ((depth_um - terms[0]) / terms[1]) ** 2)
        return np.asarray(rest - line @ (line.T @ rest))

    starts = np.quantile(depth_um, [0.1, 0.3, 0.5, 0.7, 0.9])
    fits = [least_squares(misfit, [focus, 300], bounds=([-1e5, 1], 1e5)) for focus in starts]
    best = min(fits, key=lambda fit: fit.cost)
    _require_fit("the microsphere scan", best.fun)
    focus_um, rayleigh_um = map(float, best.x)
    # The least singular value is the worst direction's sensitivity.
    certainty = np.linalg.svd(best.jac, compute_uv=False)[-1] * MOST_UNCERTAINTY * rayleigh_um
    if not depth_um[0] < focus_um < depth_um[-1] or best.fun.std() >= certainty:
        raise InputError(
            "the microsphere scan does not show the focus; "
            "the suspension must reach above and below it"
        )
    return focus_um, rayleigh_um


def _require_fit(what: str, misfit_db: Floats) -> None:
    rms = float(np.sqrt(np.mean(misfit_db**2)))
    if rms > MOST_MISFIT_DB:
        raise InputError(
            f"the model misses {what} by {rms:.1f} dB RMS, where {MOST_MISFIT_DB} is allowed; "
            "check the scale, and that nothing is saturated or out of focus"
        )
