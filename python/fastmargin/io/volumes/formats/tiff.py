"""A stack of pages in TIFF, OME-TIFF or ImageJ's dialect."""

import contextlib
import dataclasses
import functools
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
from tifffile import PHOTOMETRIC, TiffFile, TiffFrame, TiffPage, TiffPageSeries

from fastmargin.errors import InputError
from fastmargin.io.common.tiff_damage import check_complete, check_directories, logged_damage_raised
from fastmargin.io.failures import damaged
from fastmargin.io.volumes.boxes import Box
from fastmargin.io.volumes.copying import stacked
from fastmargin.io.volumes.formats.tiff_dialects import stated
from fastmargin.io.volumes.options import Options
from fastmargin.io.volumes.raw import raw_array
from fastmargin.io.volumes.stored import (
    Stored,
    Voxels,
    choose_dataset,
    kept_axes,
    several_arrays,
    three_axes,
)


def open_stored(path: Path, options: Options) -> Stored:
    with logged_damage_raised(), TiffFile(path) as tiff:
        stack = _stack(tiff, options.dataset)
        key = stack[0].keyframe
        if key.samplesperpixel > 1 or key.photometric != PHOTOMETRIC.MINISBLACK:
            raise InputError(
                "the pages are in colour or inverted, so their values are no intensity"
            )
        kept_axes(stack[0].shape)  # channels or time points beside the pages are refused
        count = sum(series.size for series in stack) // (key.imagelength * key.imagewidth)
        shape = three_axes((count, key.imagelength, key.imagewidth))
        if (tiff.imagej_metadata or {}).get("images", count) > count:
            raise damaged("pages are missing")
        dtype = np.dtype(key.dtype)
        if len(stack) == 1 and (offset := stack[0].dataoffset):
            stored = raw_array(path, offset, shape, dtype.newbyteorder(tiff.byteorder))
        else:
            read = functools.partial(_read, list(_whole_pages(stack, count)), options)
            stored = Stored(shape, dtype, read, (1, *shape[1:]))
        return dataclasses.replace(stored, **stated(tiff, stack[0]))


def _stack(tiff: TiffFile, dataset: str | None) -> list[TiffPageSeries]:
    """One series, or all of them where each page was written as an image of its own."""
    check_directories(tiff)
    kinds = {(series.shape, series.dtype) for series in tiff.series}
    is_page_by_page = len(kinds) == 1 and tiff.series[0].ndim == 2 and not tiff.is_ome
    if len(tiff.series) == 1 or is_page_by_page:
        return list(tiff.series)
    shapes = {str(index): series.shape for index, series in enumerate(tiff.series)}
    if dataset is None:  # none is passed over, since it may be a part of the volume
        raise several_arrays(shapes)
    return [tiff.series[int(choose_dataset(shapes, dataset))]]


def _whole_pages(stack: list[TiffPageSeries], count: int) -> Iterator[TiffPage | TiffFrame]:
    tiff = stack[0].keyframe.parent
    if sum(map(len, stack)) != count:
        raise InputError("unsupported TIFF layout; save one plane to a page")
    for number, page in enumerate(page for series in stack for page in series):
        if page is None or page.parent is not tiff:
            raise InputError(f"page {number} is missing, or is kept in another file")
        check_complete(page, f"page {number}")
        yield page


def _read(pages: Sequence[TiffPage | TiffFrame], options: Options, box: Box) -> Voxels:
    def decode(index: int) -> Voxels:
        with logged_damage_raised():
            return pages[index].asarray(squeeze=False, maxworkers=1)[0, 0, ..., 0]

    file = pages[0].parent.filehandle
    file.open()
    file.set_lock(True)
    with contextlib.closing(file):
        return stacked(decode, box, np.dtype(pages[0].dtype), options)
