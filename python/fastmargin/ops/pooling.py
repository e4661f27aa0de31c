"""The pool after a network's stem."""

from fastmargin import _core
from fastmargin.ops.arrays import Array, Site, dtype_name


def relu_max_pool(maps: Array, *, threads: int | None = None) -> Array:
    """ReLU, then a 3 × 3 maximum with stride 2 and padding 1, of contiguous N × H × W × C maps."""
    batch, height, width, channels = maps.shape
    with Site(maps, threads) as site:
        out = site.empty((batch, (height + 1) // 2, (width + 1) // 2, channels), dtype_name(maps))
        _core.relu_max_pool(site.export(maps), site.export(out), site.threads, site.stream)
    return out
