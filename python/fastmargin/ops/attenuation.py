"""The OCT kernel: smoothing, the surface and the attenuation fit, in one pass."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from numpy.typing import NDArray

from fastmargin import _core
from fastmargin.ops.arrays import Array, Site, dtype_name

NO_TISSUE, NO_DATA = -1, -2  # the surface of an A-scan that has none

# A GPU thread takes an A-scan. At 1,000 samples each, this holds enough to fill an H100.
WORKSPACE_BYTES = 4 << 30

smoothing_reach = _core.smoothing_reach


@dataclass(frozen=True)
class Rule:
    """How to read a volume, and how to fit it. Intensities are linear."""

    voxel_um: tuple[float, float, float]
    decibels: bool = False
    noise: float = 0.0
    method: str = "adaptive"
    refractive_index: float = 1.38
    window_um: float = 100.0
    sensitivity: NDArray[Any] | None = None  # by depth, float32


@dataclass(frozen=True)
class Wanted:
    """What to compute beside the surface."""

    mu: bool = False
    details: bool = False
    depths_um: Sequence[float] = ()
    thickness_um: float = 0.0


@dataclass(frozen=True)
class Fitted:
    """Arrays of the volume's kind, or None where they were not wanted."""

    surface: Array  # rows × x
    mu: Array  # rows × x × z, as are the next two
    range_um: Array
    r_squared: Array
    layer_intensity: Array  # depths × rows × x, as is the next
    layer_mu: Array

    @staticmethod
    def empty(
        allocate: Callable[..., Array], wanted: Wanted, rows: int, width: int, depth: int
    ) -> "Fitted":
        def floats(needed: object, *shape: int) -> Array:
            return allocate(shape, "float32") if needed else None

        depths = len(wanted.depths_um)
        return Fitted(
            allocate((rows, width), "int64"),
            floats(wanted.mu, rows, width, depth),
            floats(wanted.details, rows, width, depth),
            floats(wanted.details, rows, width, depth),
            floats(depths, depths, rows, width),
            floats(depths, depths, rows, width),
        )


def as_float32(array: Array) -> Array:
    """The array itself, if it is that already."""
    return array.float() if hasattr(array, "float") else array.astype("float32", copy=False)


def fit_rows(
    volume: Array,
    rule: Rule,
    wanted: Wanted,
    rows: range | None = None,
    *,
    threads: int | None = None,
) -> Fitted:
    """Fit some rows of a (y, x, z) volume, or all. Their neighbours are read for smoothing."""
    height, width, depth = volume.shape
    rows = range(height) if rows is None else rows
    with Site(volume, threads) as site:
        if dtype_name(volume) not in ("float32", "float64", "uint8", "uint16"):
            volume = as_float32(volume)
        out = Fitted.empty(site.empty, wanted, len(rows), width, depth)
        layers = site.export(out.layer_intensity), site.export(out.layer_mu)
        _core.attenuation(
            site.export(volume),
            rule.decibels,
            rule.voxel_um,
            rule.noise,
            rows.start,
            len(rows),
            rule.method,
            rule.refractive_index,
            rule.window_um,
            None if rule.sensitivity is None else site.export(site.asarray(rule.sensitivity)),
            site.export(out.surface),
            site.export(out.mu),
            site.export(out.range_um),
            site.export(out.r_squared),
            (wanted.depths_um, wanted.thickness_um, *layers) if wanted.depths_um else None,
            site.export(_workspace(site, len(rows), width, depth)),
            site.threads,
            site.stream,
        )
    return out


def _workspace(site: Site, rows: int, width: int, depth: int) -> Array:
    if site.gpu is None:
        return None
    row = _core.attenuation_workspace(1, width, depth)
    return site.empty((row * min(rows, max(1, WORKSPACE_BYTES // (4 * row))),), "float32")
