"""Lengths as files state them."""

import math

_UM_PER_UNIT = {
    "pm": 1e-6,
    "å": 1e-4,
    "nm": 1e-3,
    "um": 1.0,
    "μm": 1.0,  # casefold() turns the micro sign into this mu
    "\\u00b5m": 1.0,  # ImageJ writes the escape itself
    "micron": 1.0,
    "microns": 1.0,
    "mm": 1e3,
    "cm": 1e4,
    "inch": 25_400.0,
    "m": 1e6,
}


def um_per(unit: str) -> float:
    """The length of a unit; NaN, which is never plausible, for an unknown one."""
    return _UM_PER_UNIT.get(unit.casefold(), math.nan)
