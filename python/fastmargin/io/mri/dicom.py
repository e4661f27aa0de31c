"""A dynamic study from DICOM: a series for each phase, one for all, or enhanced multi-frame."""

import collections
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from fastmargin._extras import needs_extra
from fastmargin.errors import InputError
from fastmargin.io.mri.failures import discreetly
from fastmargin.io.mri.frames import frames_of
from fastmargin.io.mri.grid import Volumes, check_size, joined, upright
from fastmargin.io.mri.phases import Phase, find_phases, normal_of

with needs_extra("dce", "reading DICOM"):
    from pydicom.filereader import read_file_meta_info
    from pydicom.pixels.decoders.base import get_decoder
    from pydicom.pixels.utils import iter_pixels

_UNEVEN = 0.1  # of the step between slices
_WIDEST_STEP = 1.9  # in slice thicknesses; at 2, every other slice is gone


def read_dicom(files: Sequence[Path], phases: int, series: Sequence[int]) -> Volumes | None:
    """At most the first `phases`, or None where no file is an MR image."""
    frames = []
    for file in files:
        with discreetly(file):
            frames += frames_of(file)
    if not frames:
        return None
    found = find_phases(frames, phases, series)[:phases]
    steps = [_steps_mm(phase, number) for number, phase in enumerate(found, 1)]
    return joined([_volume(*each) for each in zip(found, steps, strict=True)])


def _steps_mm(phase: Phase, number: int) -> np.ndarray:
    first = phase[0]
    check_size((len(phase), *first.shape))
    gaps = np.diff([frame.position_mm for frame in phase], axis=0)
    step = gaps.mean(0) if len(gaps) else normal_of(first) * (first.thickness_mm or 1)
    size = np.linalg.norm(step)
    is_sparse = 0 < _WIDEST_STEP * first.thickness_mm < size
    if is_sparse or (np.linalg.norm(gaps - step, axis=1) > _UNEVEN * size).any():
        lengths = np.linalg.norm(gaps, axis=1)
        raise InputError(
            f"slices are missing from phase {number}: those of {first.thickness_mm:g} mm lie "
            f"from {lengths.min():.3g} to {lengths.max():.3g} mm apart"
        )
    along_row, down_column = np.reshape(first.orientation, (2, 3))
    return np.array([step, down_column * first.spacing_mm[0], along_row * first.spacing_mm[1]])


def _volume(phase: Phase, steps_mm: np.ndarray) -> Volumes:
    slices = collections.defaultdict(list)
    for z, frame in enumerate(phase):
        slices[frame.path].append(z)
    _require_decoder(phase[0].path)
    kinds = {frame.dtype for frame in phase}
    voxels = np.empty((len(phase), *phase[0].shape), kinds.pop() if len(kinds) == 1 else np.float32)
    for path, own in slices.items():
        with discreetly(path), np.errstate(over="raise"):
            stored = iter_pixels(path, indices=[phase[z].index for z in own])
            for z, pixels in zip(own, stored, strict=True):
                voxels[z] = pixels
                if voxels.dtype == np.float32:
                    voxels[z] *= phase[z].slope
                    voxels[z] += phase[z].intercept
    return upright([voxels], steps_mm, phase[0].position_mm)


def _require_decoder(path: Path) -> None:
    syntax = read_file_meta_info(path).TransferSyntaxUID
    if syntax.is_deflated or not get_decoder(syntax).is_available:
        raise InputError(
            f"its pixels are stored as {syntax.name}, which cannot be decoded here; export it "
            "uncompressed or, for a kind of JPEG, pip install python-gdcm"
        )
