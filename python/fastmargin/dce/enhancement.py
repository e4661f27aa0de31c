"""How the signal rises after contrast, for the safeguards. No network sees any of it."""

import functools

import numpy as np
from numpy.typing import NDArray

from fastmargin.dce.settings import LEAST_FIRST_RISE
from fastmargin.errors import InputError
from fastmargin.io.mri import Volumes

_MOST_NEGATIVE = 0.03  # of a phase's signal; interpolation leaves less
_SMOOTHING_MM = 4
_MOTION_MM = 4


def floor_and_gains(study: Volumes) -> tuple[float, tuple[float, ...]]:
    """The least signal that counts as tissue, and each later phase's gain over the first.

    Signal is divided by no less than the floor, or noise in air would seem to enhance. A gain is
    the factor nearest to 1 between the tissue's quartiles, so contrast alone leaves it near 1.
    """
    samples = np.array([phase[:, ::8, ::8] for phase in study.voxels], np.float64)
    means = np.abs(samples).mean((1, 2, 3))
    if (is_signed := -samples.clip(max=0).mean((1, 2, 3)) > _MOST_NEGATIVE * means).any():
        raise InputError(
            f"phase {is_signed.argmax() + 1} has negative signal; give the images as acquired, not "
            "subtracted or standardised"
        )
    floor = float(means[0]) or 1
    tissue = samples[:, samples[0] >= floor]
    if not tissue.size:
        return floor, (1.0,) * (len(samples) - 1)
    low, high = np.percentile(tissue[1:] / tissue[0], (25, 75), axis=1)
    return floor, tuple(np.clip(1, low, high).round(3).tolist())


def relative(study: Volumes, z: int, floor: float) -> NDArray[np.float32]:
    """Each voxel's highest rise, over the brightest that a small movement could have put there.

    It is 0 where the rise comes late, or a later phase is much the darker, as if out of order.
    """
    from scipy.ndimage import maximum_filter, uniform_filter

    spacing = study.grid.spacing_mm
    size = (1, *np.maximum(3, (_SMOOTHING_MM / spacing[1:]).round()).astype(int))
    # A mirrored border would brighten whatever moves up to it.
    smoothed = functools.partial(uniform_filter, size=size, mode="constant")
    signal = smoothed(np.array([phase[z] for phase in study.voxels], np.float32))
    rise = signal[1:] - signal[0]
    peak = rise.max(0)
    is_odd = (rise[0] < LEAST_FIRST_RISE * peak) | (rise.min(0) < -peak / 2)

    reach = np.ceil(_MOTION_MM / spacing).astype(int)
    near = study.voxels[0][max(0, z - reach[0]) : z + reach[0] + 1].astype(np.float32)
    brightest = maximum_filter(smoothed(near).max(0), tuple(2 * reach[1:] + 1))
    beyond = (signal[1:].max(0) - brightest) / np.maximum(brightest, floor)
    return np.asarray(np.where(is_odd, 0, beyond), np.float32)
