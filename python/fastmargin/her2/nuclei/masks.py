"""Images with a mask of their nuclei, as a table lists them."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from fastmargin.errors import InputError
from fastmargin.her2.nuclei.settings import MAX_RAY_PX
from fastmargin.io.annotations.mask_files import open_mask
from fastmargin.io.failures import naming_the_file
from fastmargin.io.labels import read_labels
from fastmargin.io.problems import Problems
from fastmargin.io.slides import open_slide

MAX_PIXELS = 200_000_000  # of a table's images together
_FEWEST_PIXELS = 4  # of a usual nucleus


@dataclass(frozen=True, eq=False)
class Masked:
    path: Path
    group: str  # what a split keeps together
    has_patient: bool
    pixel_size_um: float | None
    pixels: NDArray[Any]
    labels: NDArray[np.int32]  # 0, or a nucleus's number; none is skipped


def read_masked(table: str | os.PathLike[str], pixel_size_um: float | None = None) -> list[Masked]:
    """From the columns file, mask and, if present, patient. One error lists all that is wrong."""
    if Path(table).is_dir():
        raise InputError(f"{table}: this is a folder; give a table with the columns file and mask")
    images, total = [], 0
    with Problems() as problems:
        for file in read_labels(table, {}, optional=("mask",), labelled=False):
            with problems.noted(), open_slide(file.path, pixel_size_um=pixel_size_um) as slide:
                if (total := total + slide.height * slide.width) > MAX_PIXELS:
                    raise file.row.error(f"the images hold over {MAX_PIXELS:,} pixels; crop them")
                labels = _read_mask(file.row.path("mask"), (slide.height, slide.width))
                pixels = np.concatenate([b.pixels for b in slide.bands([0, slide.height], 1)])
                about = file.path, file.group, bool(file.patient), slide.pixel_size_um
                images.append(Masked(*about, pixels, labels))
            if total > MAX_PIXELS:
                break
    if not any(image.labels.any() for image in images):
        raise InputError(f"{table}: no mask holds a nucleus")
    return images


def _read_mask(path: Path, size: tuple[int, int]) -> NDArray[np.int32]:
    with naming_the_file(path), open_mask(path) as (found, bands):
        if found != size:
            raise InputError(
                f"the mask has {found[1]} × {found[0]} pixels, and its image {size[1]} × {size[0]}"
            )
        return number_nuclei(np.concatenate(list(bands)))


def number_nuclei(values: NDArray[Any]) -> NDArray[np.int32]:
    """Each value but 0 is a nucleus. Where values recur, as in black and white, each piece is."""
    if values.all() or (values < 0).any() or (values % 1).any():
        raise InputError("a mask must be 0 between nuclei, and a whole number above 0 in them")
    labels = _ranks(values)
    pieces, count = ndimage.label(labels, np.ones((3, 3)))
    if count > 1.5 * labels.max():
        labels = _ranks(labels.astype(np.int64) * (count + 1) + pieces)
    if labels.any() and np.median(np.bincount(labels.ravel())[1:]) < _FEWEST_PIXELS:
        raise InputError("most of its nuclei are specks; save masks with no smoothing and no JPEG")
    for rows, columns in ndimage.find_objects(labels):
        if max(rows.stop - rows.start, columns.stop - columns.start) > 2 * MAX_RAY_PX:
            raise InputError(
                f"the nucleus from x {columns.start}, y {rows.start} is over {2 * MAX_RAY_PX} px "
                "across; give each nucleus a value of its own, and the background 0"
            )
    return labels


def _ranks(values: NDArray[Any]) -> NDArray[np.int32]:
    return np.searchsorted(np.unique(values), values).astype(np.int32)
