"""From a user's options to the kernel's rule, and the record of what was used."""

import dataclasses
import logging
import math
import os
from typing import Any

import numpy as np
from numpy.typing import NDArray

import fastmargin
from fastmargin.errors import InputError
from fastmargin.oct.calibration import Calibration
from fastmargin.oct.noise import noise_floor, sample_a_scans
from fastmargin.oct.scans import Scan
from fastmargin.ops.attenuation import Rule

MOST_DB = 250  # far beyond any detector, so such values are something else

log = logging.getLogger(__name__)


def surface_rule(scan: Scan, noise_db: float | None) -> Rule:
    return Rule(scan.voxel_um, scan.decibels, _noise(scan, sample_a_scans(scan), noise_db))


def fit_rule(
    scan: Scan,
    method: str,
    refractive_index: float,
    window_um: float,
    calibration: Calibration | str | os.PathLike[str] | None,
    noise_db: float | None,
) -> tuple[Rule, dict[str, Any]]:
    """The rule, and its provenance."""
    if calibration is not None and not isinstance(calibration, Calibration):
        calibration = Calibration.load(calibration)
    rule = Rule(
        scan.voxel_um,
        scan.decibels,
        method=str(method),
        refractive_index=_number("refractive_index", refractive_index),
        window_um=_number("window_um", window_um),
        sensitivity=calibration.sensitivity(scan.shape[2], scan.voxel_um[2])
        if calibration
        else None,
    )
    sample = sample_a_scans(scan)
    noise = _noise(scan, sample, noise_db)
    _require_scale(scan, float(np.fmax.reduce(sample, axis=None, initial=0)), noise)
    if noise == 0 and noise_db is None:
        log.warning(
            "the scan shows no noise floor, so every depth is fitted; "
            "if it has noise, give its level as noise_db (--noise-db)"
        )
    provenance = {
        "fastmargin": fastmargin.__version__,
        "method": rule.method,
        "voxel_um": list(scan.voxel_um),
        "refractive_index": rule.refractive_index,
        "window_um": rule.window_um,
        "noise_db": 10 * math.log10(noise) if noise else None,
        "calibrated": calibration is not None,
        "calibration": calibration and dataclasses.asdict(calibration),
    }
    return dataclasses.replace(rule, noise=noise), provenance


def _require_scale(scan: Scan, brightest: float, noise: float) -> None:
    if scan.decibels and brightest > 10 ** (MOST_DB / 10):
        raise InputError(f"the volume has values over {MOST_DB}, so it is not in decibels")
    # On a linear scale, speckle alone spans more than this.
    if not scan.decibels and 20 < brightest <= MOST_DB and 1.2 * noise < brightest < 8 * noise:
        raise InputError(
            f"the volume spans only {noise:.3g} to {brightest:.3g}, as decibels do; "
            'if it is in decibels, pass scale="db" (--scale db)'
        )


def _noise(scan: Scan, sample: NDArray[np.float32], noise_db: float | None) -> float:
    if noise_db is None:
        return noise_floor(sample, scan.voxel_um[2])
    if not _number("noise_db", noise_db) <= MOST_DB:
        raise InputError(f"noise_db must be a level in decibels, not {noise_db}")
    return math.pow(10, float(noise_db) / 10)


def _number(name: str, value: Any) -> float:
    try:
        return float(value)
    except (TypeError, ValueError):
        raise InputError(f"{name} must be a number, not {value!r}") from None
