"""How the signal rises after contrast, for the safeguards. No network sees any of it."""

import functools
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.ndimage import maximum_filter, minimum_filter, uniform_filter

from fastmargin.dce.settings import LEAST_FIRST_RISE
from fastmargin.errors import InputError
from fastmargin.io.mri import Volumes

_MOST_NEGATIVE = 0.03  # of a phase's signal; interpolation leaves less
_SMOOTHING_MM = 4
_MOTION_MM = 4
_SEARCH_MM = 12  # how far from a mask a better place for it is sought
_BETTER = 1.2  # times the rise under the mask
_SEARCH_PX = 32  # a larger mask is sampled down to about this


class Survey(NamedTuple):
    floor: float  # the least signal that counts as tissue
    gains: tuple[float, ...]  # of each later phase over the first
    washout: float  # the greatest fall from the first phase to the last, over the greatest rise


def survey(study: Volumes) -> Survey:
    """Of the whole study, sampled every few mm.

    Signal is divided by no less than the floor, or noise in air would seem to enhance. A gain is
    the factor nearest to 1 between the tissue's quartiles, so contrast alone leaves it near 1.
    """
    steps = np.maximum(1, _SMOOTHING_MM / study.grid.spacing_mm).round().astype(int)
    every = tuple(slice(None, None, step) for step in steps)
    samples = np.array([phase[every] for phase in study.voxels], np.float64)
    means = np.abs(samples).mean((1, 2, 3))
    if (is_signed := -samples.clip(max=0).mean((1, 2, 3)) > _MOST_NEGATIVE * means).any():
        raise InputError(
            f"phase {is_signed.argmax() + 1} has negative signal; give the images as acquired, not "
            "subtracted or standardised"
        )
    floor = float(means[0]) or 1
    tissue = samples[:, samples[0] >= floor]
    if not tissue.size:
        return Survey(floor, (1.0,) * (len(samples) - 1), 0.0)
    low, high = np.percentile(tissue[1:] / tissue[0], (25, 75), axis=1)
    return Survey(floor, tuple(np.clip(1, low, high).round(3).tolist()), _washout(samples, floor))


def _washout(samples: NDArray[np.float64], floor: float) -> float:
    """Contrast darkens nothing, so a wide fall means that the first phase had some already.

    Blood shows it best. A fall is from the darkest that a small movement could have put there.
    """
    signal = uniform_filter(samples, (1, 3, 3, 3))
    fall = (minimum_filter(signal[0], 3) - signal[-1]).max()
    rise = (signal[1:] - signal[0]).max()
    return round(float(max(0, fall) / max(rise, floor)), 3)


def offset_mm(study: Volumes, mask: NDArray[np.bool_], box: tuple[slice, ...], phase: int) -> float:
    """How far the mask in this box would have to move to hold clearly more of a phase's rise."""
    spacing, (low, high) = study.grid.spacing_mm, np.array([(s.start, s.stop) for s in box]).T
    step = -(-(high - low) // _SEARCH_PX)
    # A place that it does not overlap holds another lesion, if any.
    reach = np.minimum(_SEARCH_MM / spacing, (high - low) * 0.75).astype(int) // step
    first = low - np.minimum(reach, low // step) * step
    near = tuple(map(slice, first, high + reach * step, step))
    rise = np.subtract(study.voxels[phase][near], study.voxels[0][near], dtype=float)
    size, axes = (rise.shape + reach).tolist(), (0, 1, 2)  # no shift wraps round
    own, moved = (np.fft.rfftn(each, size, axes) for each in (mask[near], rise))
    shifts = [np.arange(-each, each + 1) for each in reach]
    held = np.fft.irfftn(moved * own.conj(), size, axes)[np.ix_(*shifts)]
    if held.max() <= _BETTER * abs(held[tuple(reach)]):
        return 0.0
    best = np.unravel_index(held.argmax(), held.shape) - reach
    return round(float(np.linalg.norm(best * step * spacing)), 1)


def relative(study: Volumes, z: int, floor: float) -> NDArray[np.float32]:
    """Each voxel's highest rise, over the brightest that a small movement could have put there.

    It is 0 where the rise comes late, or a later phase is much the darker, as if out of order.
    """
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
