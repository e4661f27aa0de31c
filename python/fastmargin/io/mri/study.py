"""A dynamic study, in whichever form it comes."""

import os
import re
from collections.abc import Collection, Sequence
from pathlib import Path

from fastmargin.errors import InputError
from fastmargin.io.mri.failures import discreetly
from fastmargin.io.mri.files import is_volume_file, read_volumes
from fastmargin.io.mri.grid import Volumes, joined
from fastmargin.io.paths import files_of

_MASK = re.compile(r"(?<![a-z])(seg|segmentation|mask|label|roi)s?(?![a-z])")
_BEFORE_CONTRAST = re.compile(r"(?<![a-z])pre(contrast)?(?![a-z])")
_SUBTRACTION = re.compile(r"(?<![a-z])sub(tract(ion|ed)?)?[ _-]*$")  # before the phase's number


def read_study(
    source: str | os.PathLike[str],
    phases: int,
    *,
    series: Sequence[int] = (),
    but: Collection[Path] = (),
) -> Volumes:
    """The first `phases` volumes in time, of a file or a folder.

    `series` names the DICOM series to take, by number and in order of time. Files in `but` are
    not phases.
    """
    path = Path(source)
    with discreetly(path):
        path.stat()
        others = {each.resolve() for each in but}
        files = [file for file in files_of(path) if file.resolve() not in others]
        volumes = [file for file in files if is_volume_file(file)]
        if path.is_dir():
            volumes = [file for file in volumes if not _MASK.search(file.name.lower())]
        found = None
        if rest := [file for file in files if not is_volume_file(file)]:
            from fastmargin.io.mri.dicom import read_dicom

            found = read_dicom(rest, phases, series)
        if found is None:
            if not volumes:
                raise InputError("it holds no DICOM MR image, NIfTI or NRRD")
            if series:
                raise InputError("only DICOM has series to choose from")
            found = _from_files(_in_order(volumes)[:phases], phases)
        if len(found.voxels) < phases:
            raise InputError(
                f"too few phases: {len(found.voxels)}, where {phases} are needed, the first of "
                "them before contrast"
            )
        return found


def _from_files(files: list[Path], phases: int) -> Volumes:
    if len(files) == 1:
        return read_volumes(files[0], phases)[0]
    parts = []
    for file in files:
        with discreetly(file):
            parts.append(read_volumes(file, 2)[0])
            if len(parts[-1].voxels) > 1:
                raise InputError("it holds several phases; give it alone, not its folder")
    return joined(parts)


def _in_order(files: list[Path]) -> list[Path]:
    """Names must differ in one number alone, apart from one that says "pre"."""
    first = [file for file in files if _BEFORE_CONTRAST.search(file.name.lower())]
    first = first if len(first) == 1 else []
    rest = [file for file in files if file not in first]
    if len(rest) < 2:
        return first + rest
    pieces = [re.split(r"(\d+)", file.name.lower()) for file in rest]
    varying = [k for k, column in enumerate(zip(*pieces, strict=False)) if len(set(column)) > 1]
    if len(set(map(len, pieces))) > 1 or len(varying) != 1 or varying[0] % 2 == 0:
        raise InputError(
            "the order of the phases is ambiguous: name the files alike but for a number, such as "
            "phase0 to phase3, or pre and post1 to post3"
        )
    if _SUBTRACTION.search(pieces[0][varying[0] - 1]):
        raise InputError("the files are named as subtractions; give the phases as acquired")
    numbers = [int(each[varying[0]]) for each in pieces]
    start = min(numbers)
    if start > 1 or sorted(numbers) != list(range(start, start + len(rest))):
        raise InputError(f"a phase is missing: the files are numbered {sorted(numbers)}")
    if not first and all("post" in file.name.lower() for file in rest):
        raise InputError("the phase before contrast is missing: every file is named post")
    return first + [file for _, file in sorted(zip(numbers, rest, strict=True))]
