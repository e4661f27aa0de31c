"""A stack of pages in TIFF, OME-TIFF or ImageJ's dialect."""

import dataclasses
import math
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from defusedxml import ElementTree
from tifffile import PHOTOMETRIC, TiffFile, TiffFrame, TiffPage, TiffPageSeries

from fastmargin.errors import InputError
from fastmargin.io.failures import damaged
from fastmargin.io.slides.formats.tiff_log import logged_damage_raised
from fastmargin.io.slides.pixel_size import um_per
from fastmargin.io.volumes.base import Scale
from fastmargin.io.volumes.options import Options, checked_axes, checked_scale
from fastmargin.io.volumes.raw import raw_array
from fastmargin.io.volumes.stored import (
    Box,
    Stored,
    Voxels,
    choose_dataset,
    extent,
    several_arrays,
    three_axes,
)

_DESCRIPTION = re.compile(r"fastmargin volume: axes=(\w+) scale=(\w+)")


def description(axes: str, scale: Scale) -> str:
    """What OME cannot say: its Z is only the axis of the pages, not depth."""
    return f"fastmargin volume: axes={axes} scale={scale}"


def open_stored(path: Path, options: Options) -> Stored:
    with logged_damage_raised(), TiffFile(path) as tiff:
        stack = _stack(tiff, options.dataset)
        key = stack[0].keyframe
        if key.samplesperpixel > 1 or key.photometric != PHOTOMETRIC.MINISBLACK:
            raise InputError(
                "the pages are in colour or inverted, so their values are no intensity"
            )
        three_axes(stack[0].shape)
        count = sum(series.size for series in stack) // (key.imagelength * key.imagewidth)
        shape = three_axes((count, key.imagelength, key.imagewidth))
        if (tiff.imagej_metadata or {}).get("images", count) > count:
            raise damaged("pages are missing")
        dtype = np.dtype(key.dtype)
        if len(stack) == 1 and (offset := stack[0].dataoffset):
            stored = raw_array(path, offset, shape, dtype.newbyteorder(tiff.byteorder))
        else:
            pages = list(_whole_pages(stack, count))
            stored = Stored(shape, dtype, lambda box: _read(tiff, pages, box), (1, *shape[1:]))
        return dataclasses.replace(stored, **_stated(tiff, stack[0]))


def _stack(tiff: TiffFile, dataset: str | None) -> list[TiffPageSeries]:
    """One series, or all of them where each page was written as an image of its own."""
    if not tiff.series:
        raise damaged("it holds no image")
    kinds = {(series.shape, series.dtype) for series in tiff.series}
    is_page_by_page = len(kinds) == 1 and tiff.series[0].ndim == 2 and not tiff.is_ome
    if len(tiff.series) == 1 or is_page_by_page:
        return list(tiff.series)
    shapes = {str(index): series.shape for index, series in enumerate(tiff.series)}
    if dataset is None:  # none is passed over, since it may be a part of the volume
        raise several_arrays(shapes)
    return [tiff.series[int(choose_dataset(shapes, dataset))]]


def _whole_pages(stack: list[TiffPageSeries], count: int) -> Iterator[TiffPage | TiffFrame]:
    """tifffile reads what is missing as zeros."""
    tiff = stack[0].keyframe.parent
    if sum(map(len, stack)) != count:
        raise InputError("unsupported TIFF layout; save one plane to a page")
    for number, page in enumerate(page for series in stack for page in series):
        if page is None or page.parent is not tiff:
            raise InputError(f"page {number} is missing, or is kept in another file")
        starts, sizes = np.array(page.dataoffsets), np.array(page.databytecounts)
        is_listed = len(starts) == len(sizes) == math.prod(page.chunked)
        if (
            not (is_listed and starts.all() and sizes.all())
            or max(starts + sizes) > tiff.filehandle.size
        ):
            raise damaged(f"page {number} is incomplete")
        yield page


def _read(tiff: TiffFile, pages: Sequence[TiffPage | TiffFrame], box: Box) -> Voxels:
    voxels = np.empty(extent(box), pages[0].dtype)
    tiff.filehandle.open()
    try:
        with logged_damage_raised():
            for plane, page in zip(voxels, pages[box[0]], strict=True):
                plane[...] = page.asarray(maxworkers=1, squeeze=False)[0, 0, *box[1:], 0]
    finally:
        tiff.filehandle.close()
    return voxels


def _stated(tiff: TiffFile, series: TiffPageSeries) -> dict[str, Any]:
    if series.kind == "ome":
        image = ElementTree.fromstring(tiff.ome_metadata).findall("{*}Image")[
            tiff.series.index(series)
        ]
        pixels = image.find("{*}Pixels")
        stated: dict[str, Any] = {
            "spacing_um": [
                float(pixels.get(f"PhysicalSize{axis}", "nan"))
                * um_per(pixels.get(f"PhysicalSize{axis}Unit", "um"))
                for axis in "ZYX"
            ]
        }
        if ours := _DESCRIPTION.fullmatch(image.findtext("{*}Description", "")):
            stated |= {"axes": checked_axes(ours[1]), "scale": checked_scale(ours[2])}
        return stated
    imagej = tiff.imagej_metadata or {}
    if "cf" in imagej:
        raise InputError("ImageJ has calibrated its values; there, convert it to 32-bit")
    across, down = series.keyframe.resolution
    if not ({"unit", "spacing"} <= imagej.keys() and across and down):
        return {}
    steps = {"zunit": imagej["spacing"], "yunit": 1 / down, "unit": 1 / across}
    units = {name: um_per(str(imagej.get(name, imagej["unit"]))) for name in steps}
    return {"spacing_um": [float(step) * units[name] for name, step in steps.items()]}
