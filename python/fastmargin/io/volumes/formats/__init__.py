"""One module per format, each with `open_stored(path, options)`, imported when a file needs it."""

import importlib
from pathlib import Path

from fastmargin.errors import InputError
from fastmargin.io.common import signatures
from fastmargin.io.volumes.options import Options
from fastmargin.io.volumes.stored import Stored

_SIGNATURES = {
    "tiff": signatures.TIFF,
    "npy": rb"\x93NUMPY",
    "archives": rb"PK\x03\x04",
    "hdf5": rb"(.{512})?\x89HDF\r\n",
    "matlab": rb"MATLAB 5.{116}(\0\x01IM|\x01\0MI)",
    "nrrd": rb"NRRD000",
    "nifti": rb"\x1f\x8b|.{344}n\+1\0|.{4}n\+2\0",
}


def open_stored(path: Path, options: Options) -> Stored:
    module = importlib.import_module(f"{__name__}.{_format_of(path)}")
    stored: Stored = module.open_stored(path, options)
    return stored


def files_of_volume(path: Path) -> list[Path]:
    if path.is_dir():
        from fastmargin.io.volumes.formats.b_scans import b_scan_files

        return b_scan_files(path)
    if signatures.first_match(path, _SIGNATURES) == "nrrd":
        from fastmargin.io.volumes.formats.nrrd import data_file

        return list(dict.fromkeys([path, data_file(path)]))
    return [path]


def _format_of(path: Path) -> str:
    if name := "b_scans" if path.is_dir() else signatures.first_match(path, _SIGNATURES):
        return name
    raise InputError(
        "unsupported format: the content is not Thorlabs .oct, TIFF, NumPy, MATLAB (version 5 or "
        "later), HDF5, NRRD or single-file NIfTI"
    )
