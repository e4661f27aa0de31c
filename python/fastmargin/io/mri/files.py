"""NIfTI and NRRD files, of one volume or several."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from fastmargin._extras import needs_extra
from fastmargin.errors import InputError
from fastmargin.io.mri.grid import Volumes, check_size, upright

SUFFIXES = (".nii", ".nii.gz", ".nrrd")
_TO_LPS = {"lps": (1, 1, 1), "ras": (-1, -1, 1), "las": (1, -1, 1)}
_MM_PER = {"meter": 1000, "micron": 0.001}
_NO_ORIENTATION = "it does not say which way the patient lies, so left cannot be told from right"


def is_volume_file(path: Path) -> bool:
    return path.name.lower().endswith(SUFFIXES)


def read_volumes(path: Path, most: int | None = None) -> tuple[Volumes, Mapping[str, Any]]:
    """The first `most` volumes, and the header of a NRRD file."""
    path.stat()
    if not is_volume_file(path):
        raise InputError(f"expected a file named {', '.join(f'*{each}' for each in SUFFIXES)}")
    return _nrrd(path, most) if path.suffix.lower() == ".nrrd" else (_nifti(path, most), {})


def _nifti(path: Path, most: int | None) -> Volumes:
    with needs_extra("dce", "reading NIfTI"):
        from nibabel.loadsave import load

    image: Any = load(path, mmap=False)
    if not image.header["sform_code"] and not image.header["qform_code"]:
        raise InputError(f"{_NO_ORIENTATION} (it has neither an sform nor a qform)")
    if len(image.shape) < 3 or sum(size > 1 for size in image.shape[3:]) > 1:
        raise InputError(f"expected three axes of space and at most one more, not {image.shape}")
    check_size(image.shape[:3])
    stored = image.dataobj.reshape((*image.shape[:3], -1))[..., :most]
    unit_mm = _MM_PER.get(image.header.get_xyzt_units()[0], 1)
    rows = image.affine[:3].T * _TO_LPS["ras"] * unit_mm
    return upright(list(np.moveaxis(stored, -1, 0)), rows[:3], rows[3])


def _nrrd(path: Path, most: int | None) -> tuple[Volumes, Mapping[str, Any]]:
    with needs_extra("dce", "reading NRRD"):
        import nrrd

    with path.open("rb") as file:
        header = nrrd.read_header(file)
        words = header.get("space", "").lower().split("-")
        signs = _TO_LPS.get(words[0] if len(words) == 1 else "".join(word[0] for word in words))
        if signs is None or not {"space directions", "space origin"} <= header.keys():
            raise InputError(f"{_NO_ORIENTATION} (it needs a space, its directions and its origin)")
        if {"data file", "datafile"} & header.keys():
            raise InputError("its voxels are in another file; save it as one .nrrd")
        if set(header.get("space units", ())) - {"mm", ""}:
            raise InputError("its space units must be mm")
        steps = header["space directions"]
        spatial = np.isfinite(steps).all(1)  # an axis of phases or layers has no direction
        if spatial.sum() != 3 or len(spatial) > 4:
            raise InputError("expected three axes of space and at most one more")
        check_size(header["sizes"][spatial])
        stored = nrrd.read_data(header, file)
    voxels = [stored] if spatial.all() else list(np.moveaxis(stored, spatial.argmin(), 0)[:most])
    return upright(voxels, steps[spatial] * signs, header["space origin"] * signs), header
