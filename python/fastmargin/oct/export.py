"""An attenuation volume of any size, streamed to a file."""

import contextlib
import math
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastmargin.errors import InputError, OutputError
from fastmargin.io.atomic import require_writable
from fastmargin.io.volumes import require_distinct, write_volume
from fastmargin.oct.scans import Source, slabs
from fastmargin.oct.settings import planned
from fastmargin.ops.arrays import to_numpy
from fastmargin.ops.attenuation import Wanted


def write_attenuation(
    source: Source,
    path: str | os.PathLike[str],
    *,
    overwrite: bool = False,
    threads: int | None = None,
    progress: bool | None = None,
    **options: Any,
) -> dict[str, Any]:
    """Write `attenuation` as an OME-TIFF on the scan's own grid, holding only a few slabs at once.

    Returns the provenance, with the shares of A-scans that have a surface (`tissue_fraction`) and
    that have any fit (`fitted_fraction`).
    """
    counts = {"tissue_fraction": 0, "fitted_fraction": 0}
    with planned(source, threads, **options) as (scan, rule, record):
        if scan.volume and scan.volume.source:
            require_distinct(path, scan.volume.source)
        if Path(path).suffix.lower() not in (".tif", ".tiff", ".btf", ".tf8"):
            raise OutputError(f"{path}: attenuation is written as OME-TIFF; name it .ome.tif")
        require_writable(path, overwrite=overwrite)
        name = (
            f"attenuation per mm: {rule.method}, refractive index {rule.refractive_index:g}, "
            f"{'calibrated' if record['calibrated'] else 'not calibrated'}"
        )
        with contextlib.closing(slabs(scan, rule, Wanted(mu=True), threads, progress)) as fitted:

            def values() -> Iterator[NDArray[np.float32]]:
                rows = 0
                for slab in fitted:
                    mu = to_numpy(slab.mu)
                    counts["tissue_fraction"] += int((slab.surface >= 0).sum())
                    counts["fitted_fraction"] += sum(
                        int(np.isfinite(b_scan).any(axis=1).sum()) for b_scan in mu
                    )
                    if (rows := rows + len(mu)) == scan.shape[0] and not counts["tissue_fraction"]:
                        source = scan.volume and scan.volume.source
                        raise InputError(
                            f"{source or 'the volume'}: no tissue was found; check its values, "
                            "scale and axes"
                        )
                    yield mu

            # Adaptive values repeat along each range, and pack faster than a disk would take them.
            compress = rule.method == "adaptive"
            write_volume(path, values(), scan.shape, scan.voxel_um, name=name, compress=compress)
    return record | {key: count / math.prod(scan.shape[:2]) for key, count in counts.items()}
