"""Which pixel sizes to believe."""

import math
from numbers import Real

from fastmargin.errors import InputError
from fastmargin.io.common.units import um_per

SMALLEST_UM = 0.01
LARGEST_UM = 100.0
# A coarser resolution tag, up to 1,200 dpi, describes a screen or a printer and not a specimen.
LARGEST_FROM_DPI_UM = 20.0


def checked_pixel_size_um(value: object) -> float:
    """A pixel size that the user gave."""
    if value is not True and isinstance(value, Real) and SMALLEST_UM <= float(value) <= LARGEST_UM:
        return float(value)
    raise InputError(
        f"pixel_size_um must be from {SMALLEST_UM:g} to {LARGEST_UM:g} micrometres, not {value!r}"
    )


def from_spacing(x: float, y: float, unit: str) -> float | None:
    """Micrometres from a pixel's sides; None unless it is square and plausible."""
    size_um = (x + y) / 2 * um_per(unit)
    is_square = math.isclose(x, y, rel_tol=0.02)
    return size_um if is_square and SMALLEST_UM <= size_um <= LARGEST_UM else None


def from_resolution(x: float, y: float, unit: str) -> float | None:
    """Micrometres from the pixels per unit that any image editor may have written."""
    size_um = from_spacing(1 / x, 1 / y, unit) if x and y else None
    return size_um if size_um and size_um <= LARGEST_FROM_DPI_UM else None
