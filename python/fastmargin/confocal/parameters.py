"""The 33 parameters of a site, and the statistics that they are made of."""

import math
from collections.abc import Mapping
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Values: TypeAlias = Mapping[str, float]  # by parameter; NaN where there is none
Floats: TypeAlias = NDArray[np.float64]

STD_IND = "ind_std_um"
LUMEN_COUNT = "lumen_count"

_STATISTICS = {
    "mean": "mean",
    "median": "median",
    "mode": "mode",
    "iqr": "interquartile range",
    "range": "range",
    "std": "standard deviation",
}


def _family(stem: str, title: str) -> dict[str, str]:
    return {f"{stem}_{key}_um": f"{title}, {word} (µm)" for key, word in _STATISTICS.items()}


def _shape(stem: str) -> dict[str, str]:
    return {
        f"{stem}_ellipse_area_um2": f"{stem.title()} ellipse, area (µm²)",
        f"{stem}_major_um": f"{stem.title()} ellipse, major axis (µm)",
        f"{stem}_minor_um": f"{stem.title()} ellipse, minor axis (µm)",
        f"{stem}_eccentricity": f"{stem.title()} eccentricity",
        f"{stem}_solidity": f"{stem.title()} solidity",
    }


NUCLEAR = {
    "density_per_mm2": "Nuclear density (per mm²)",
    "area_fraction": "Nuclear area fraction",
    **_family("ind", "Inter-nuclear distance"),
    **_family("diameter", "Nuclear diameter"),
}
DUCTAL = {
    LUMEN_COUNT: "Number of lumens",
    **_family("wall_width", "Wall width"),
    "wall_area_um2": "Wall area (µm²)",
    "lumen_area_um2": "Lumen area (µm²)",
    **_shape("duct"),
    **_shape("lumen"),
}
PARAMETERS = NUCLEAR | DUCTAL  # each name, and its title


def summary(stem: str, lengths_um: Floats) -> dict[str, float]:
    """The six statistics. The mode is the commonest whole µm, and the lowest of any that tie."""
    whole, counts = np.unique(np.floor(lengths_um + 0.5), return_counts=True)
    low, median, high = quartiles(lengths_um)
    figures = {
        "mean": lengths_um.mean(),
        "median": median,
        "mode": whole[counts.argmax()],
        "iqr": high - low,
        "range": np.ptp(lengths_um),
        "std": lengths_um.std(ddof=1),
    }
    return {f"{stem}_{key}_um": float(value) for key, value in figures.items()}


def quartiles(values: Floats) -> Floats:
    return np.percentile(values, (25, 50, 75), method="hazen")  # as MATLAB interpolates


def ellipse_axes(xx: Any, xy: Any, yy: Any) -> tuple[Any, Any]:
    """The full axes, in px, of the ellipse with a region's variances and covariance.

    A pixel is a unit square, which adds 1/12 to the variance of the pixels' centres.
    """
    middle, spread = (xx + yy) / 2 + 1 / 12, np.hypot((xx - yy) / 2, xy)
    return 4 * np.sqrt(middle + spread), 4 * np.sqrt(middle - spread)


def unmeasured(names: Mapping[str, str]) -> dict[str, float]:
    return dict.fromkeys(names, math.nan)
