"""From a user's options to the kernel's rule, and the record of what was used."""

import contextlib
import dataclasses
import logging
import math
import os
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

import fastmargin
from fastmargin.errors import InputError
from fastmargin.oct.calibration import Calibration
from fastmargin.oct.noise import noise_floor, sample_a_scans
from fastmargin.oct.scans import Scan, Source, opened
from fastmargin.ops.attenuation import Rule

MOST_DB = 250  # far beyond any detector, so such values are something else

log = logging.getLogger(__name__)


class Plan(NamedTuple):
    scan: Scan
    rule: Rule
    provenance: dict[str, Any]


def surface_rule(scan: Scan, noise_db: float | None) -> Rule:
    return Rule(scan.voxel_um, scan.decibels, _noise(scan, sample_a_scans(scan), noise_db))


@contextlib.contextmanager
def planned(
    source: Source,
    threads: int | None,
    *,
    voxel_um: Sequence[float] | None = None,
    scale: str | None = None,
    axes: str | None = None,
    dataset: str | None = None,
    refractive_index: float = 1.38,
    method: str = "adaptive",
    window_um: float = 100.0,
    calibration: Calibration | str | os.PathLike[str] | None = None,
    noise_db: float | None = None,
) -> Iterator[Plan]:
    """The open scan and how to fit it. The options are those that `attenuation` describes."""
    if calibration is not None and not isinstance(calibration, Calibration):
        calibration = Calibration.load(calibration)
    index, window = _number("refractive_index", refractive_index), _number("window_um", window_um)
    with opened(source, voxel_um, scale, axes, dataset, threads) as scan:
        gain = calibration.sensitivity(scan.shape[2], scan.voxel_um[2]) if calibration else None
        sample = sample_a_scans(scan)
        noise = _noise(scan, sample, noise_db)
        _require_scale(scan, float(np.fmax.reduce(sample, axis=None, initial=0)), noise)
        rule = Rule(scan.voxel_um, scan.decibels, noise, str(method), index, window, gain)
        if noise == 0 and noise_db is None:
            log.warning(
                "the scan shows no noise floor, so every depth is fitted; "
                "if it has noise, give its level as noise_db (--noise-db)"
            )
        yield Plan(scan, rule, _provenance(rule, calibration))


def _provenance(rule: Rule, calibration: Calibration | None) -> dict[str, Any]:
    return {
        "fastmargin": fastmargin.__version__,
        "method": rule.method,
        "voxel_um": list(rule.voxel_um),
        "refractive_index": rule.refractive_index,
        "window_um": rule.window_um,
        "noise_db": 10 * math.log10(rule.noise) if rule.noise else None,
        "calibrated": calibration is not None,
        "calibration": calibration and dataclasses.asdict(calibration),
    }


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
