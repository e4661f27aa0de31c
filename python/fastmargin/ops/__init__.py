"""The native kernels.

They read NumPy, torch and CuPy arrays in place, whatever their strides, and return arrays of the
caller's kind on the caller's device. On a GPU they queue work on that library's current stream and
do not wait, but for MSER and to divide totals by their areas. On the CPU, `threads` bounds the
threads used, and never changes a result.
"""

from fastmargin._core import WITH_CUDA, active_isa, set_isa, supported_isas
from fastmargin.ops.gather import gather_patches
from fastmargin.ops.grid import Grid
from fastmargin.ops.regions import important_regions, region_means
from fastmargin.ops.scanning import foreground_fraction, scan
from fastmargin.ops.stable_regions import ComponentTree, Regions, mser

__all__ = [
    "WITH_CUDA",
    "ComponentTree",
    "Grid",
    "Regions",
    "active_isa",
    "foreground_fraction",
    "gather_patches",
    "important_regions",
    "mser",
    "region_means",
    "scan",
    "set_isa",
    "supported_isas",
]
