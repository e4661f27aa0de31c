"""Region means of an importance map."""

from fastmargin import _core
from fastmargin.errors import InputError
from fastmargin.ops.arrays import Array, Site, dtype_name, real_number
from fastmargin.ops.grid import grid_shape


def important_regions(
    heat: Array,
    size: tuple[int, int],
    patch_size: int = 400,
    threshold: float = 0.25,
    *,
    threads: int | None = None,
) -> tuple[Array, Array]:
    """`region_means`, and from the same kernel whether each mean is at least `threshold`."""
    shape = grid_shape(size, patch_size)
    with Site(heat, threads) as site:
        if dtype_name(heat) not in ("float32", "float64"):
            raise InputError(f"the map must be float32 or float64, not {dtype_name(heat)}")
        means, important = site.empty(shape, "float32"), site.empty(shape, "bool")
        _core.region_means(
            site.export(heat),
            (size[0], size[1]),
            patch_size,
            real_number("threshold", threshold),
            site.export(means),
            site.export(important),
            site.threads,
            site.stream,
        )
    return means, important


def region_means(
    heat: Array, size: tuple[int, int], patch_size: int = 400, *, threads: int | None = None
) -> Array:
    """Each cell's mean of the 2-D map `heat`, upsampled bilinearly to `size`: rows × cols, float32.

    The upsampled map is never built: the cost does not depend on the size of a cell.
    """
    return important_regions(heat, size, patch_size, threads=threads)[0]
