"""NIfTI-1 and NIfTI-2. nibabel parses the header; the voxels are streamed here."""

import dataclasses
import functools
from pathlib import Path
from typing import Any

import numpy as np

from fastmargin._extras import needs_extra
from fastmargin.errors import InputError
from fastmargin.io.common.units import um_per
from fastmargin.io.volumes.options import Options
from fastmargin.io.volumes.raw import raw_array
from fastmargin.io.volumes.stored import Stored, Voxels, kept_axes
from fastmargin.io.volumes.streams import GZIP, inflated, streamed_array

with needs_extra("oct", "reading NIfTI"):
    from nibabel.nifti1 import Nifti1Header
    from nibabel.nifti2 import Nifti2Header


def open_stored(path: Path, options: Options) -> Stored:
    with path.open("rb") as file:
        start = file.read(Nifti2Header.sizeof_hdr)
    opener = functools.partial(inflated, path, 0, GZIP)
    if is_compressed := start.startswith(b"\x1f\x8b"):
        with opener() as stream:
            start = stream.read(Nifti2Header.sizeof_hdr)
    header = _header(start)
    axes = kept_axes(header.get_data_shape())[::-1]
    shape, dtype = [header.get_data_shape()[axis] for axis in axes], header.get_data_dtype()
    offset = max(header.get_data_offset(), header.single_vox_offset)
    if is_compressed:
        stored = streamed_array(opener, offset, shape, dtype)
    else:
        stored = raw_array(path, offset, shape, dtype)
    unit_um = um_per(header.get_xyzt_units()[0].replace("meter", "m"))
    # By way of the decimal that was meant, since the header holds float32.
    spacing_um = [abs(float(str(header.get_zooms()[axis]))) * unit_um for axis in axes]
    slope, intercept = header.get_slope_inter()

    def rescale(voxels: Voxels) -> Voxels:
        return np.asarray(voxels * np.float32(slope) + np.float32(intercept))

    return dataclasses.replace(
        stored,
        is_fortran=True,
        spacing_um=spacing_um if sorted(axes) == [0, 1, 2] else None,
        rescale=None if (slope, intercept) in ((None, None), (1, 0)) else rescale,
    )


def _header(start: bytes) -> Any:
    kinds: dict[bytes, Any] = {b"n+1\0": Nifti1Header, b"n+2\0": Nifti2Header}
    if (kind := kinds.get(start[344:348]) or kinds.get(start[4:8])) is None:
        raise InputError("this gzip file is not NIfTI; unpack it")
    return kind(start[: kind.sizeof_hdr], check=False)  # the check would log, and mend in silence
