"""Synthetic volumes of known attenuation: single scattering, fully developed speckle, and noise."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike, NDArray

from fastmargin.oct.calibration import Calibration


def layers(
    shape: tuple[int, int, int], tops: Sequence[tuple[ArrayLike, ArrayLike]]
) -> NDArray[np.float32]:
    """A (y, x, z) volume that is 0 down to the first layer.

    Each layer is its top's depth index and its value. Either is a number or a y × x array.
    """
    volume = np.zeros(shape, np.float32)
    for top, value in tops:
        below = np.arange(shape[2]) >= np.asarray(top)[..., None]
        np.copyto(volume, np.asarray(value, np.float32)[..., None], where=below)
    return volume


def speckled_volume(
    mu_per_mm: NDArray[np.floating],
    *,
    voxel_um: Sequence[float] = (20, 20, 3.5),
    refractive_index: float = 1.38,
    backscatter: ArrayLike | None = None,
    snr_db: float = 35.0,
    calibration: Calibration | None = None,
    seed: int = 0,
) -> NDArray[np.float32]:
    """Linear intensities whose noise has a mean of 1. Each voxel's speckle is independent.

    Args:
        mu_per_mm: (y, x, z), and 0 where the medium is clear.
        backscatter: Relative, of any shape that broadcasts. By default 1 where mu is not 0.
        snr_db: The signal from a backscatter of 1, before any attenuation.
        calibration: The focus and roll-off to impose.
    """
    mu = np.asarray(mu_per_mm, np.float32)
    mean = np.cumsum(mu, axis=2)
    mean -= mu
    mean *= -2e-3 * voxel_um[2] / refractive_index
    np.exp(mean, out=mean)
    mean *= mu > 0 if backscatter is None else np.asarray(backscatter, np.float32)
    mean *= 10 ** (snr_db / 10)
    if calibration is not None:
        mean *= calibration.sensitivity(mu.shape[2], voxel_um[2])
    # The fields of the signal and the noise add, and both are circular Gaussians.
    mean += 1
    mean *= np.random.default_rng(seed).standard_exponential(mu.shape, np.float32)
    return np.maximum(mean, 1e-9, out=mean)  # a draw can be 0, which has no level in decibels
