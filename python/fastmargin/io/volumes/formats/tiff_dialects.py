"""What a TIFF's dialect says of a volume, as fields of `Stored`."""

import json
import re
from typing import Any

import numpy as np
from defusedxml import ElementTree
from tifffile import TiffFile, TiffPage, TiffPageSeries

from fastmargin.errors import InputError
from fastmargin.io.common.units import um_per
from fastmargin.io.volumes.base import Scale
from fastmargin.io.volumes.options import checked_axes, checked_scale
from fastmargin.io.volumes.stored import Voxels

_DESCRIPTION = re.compile(r"fastmargin volume: axes=(\w+) scale=(\w+)")


def description(axes: str, scale: Scale) -> str:
    """What OME cannot say: its Z is only the axis of the pages, not depth."""
    return f"fastmargin volume: axes={axes} scale={scale}"


def stated(tiff: TiffFile, series: TiffPageSeries) -> dict[str, Any]:
    page = series.keyframe
    if series.kind == "ome":
        images = ElementTree.fromstring(tiff.ome_metadata).findall("{*}Image")
        return _ome(images[tiff.series.index(series)])
    if page.software.startswith("{") and '"clim"' in page.software:
        return _myoct(page)
    return _imagej(tiff.imagej_metadata or {}, page)


def _ome(image: Any) -> dict[str, Any]:
    pixels = image.find("{*}Pixels")
    spacing_um = [
        float(pixels.get(name, "nan")) * um_per(pixels.get(f"{name}Unit", "um"))
        for name in ("PhysicalSizeZ", "PhysicalSizeY", "PhysicalSizeX")
    ]
    if ours := _DESCRIPTION.fullmatch(image.findtext("{*}Description", "")):
        axes, scale = checked_axes(ours[1]), checked_scale(ours[2])
        return {"spacing_um": spacing_um, "axes": axes, "scale": scale}
    return {"spacing_um": spacing_um}


def _imagej(metadata: dict[str, Any], page: TiffPage) -> dict[str, Any]:
    if "cf" in metadata:
        raise InputError("ImageJ has calibrated its values; there, convert it to 32-bit")
    across, down = page.resolution
    if not ({"unit", "spacing"} <= metadata.keys() and across and down):
        return {}
    steps = {"zunit": metadata["spacing"], "yunit": 1 / down, "unit": 1 / across}
    units = {name: um_per(str(metadata.get(name, metadata["unit"]))) for name in steps}
    return {"spacing_um": [float(step) * units[name] for name, step in steps.items()]}


def _myoct(page: TiffPage) -> dict[str, Any]:
    """myOCT spreads a range over the codes from 1, and writes 0 for no data.

    The file does not say whether that range is in dB, nor whether its depths are in air.
    """
    tag = json.loads(page.software)
    if tag.get("version") != 3 or page.dtype != np.uint16:
        raise InputError("of myOCT's TIFF files, only version 3 in 16 bits is supported")
    low, high = sorted(tag["clim"])
    values = np.append(np.nan, np.linspace(low, high, 2**16 - 1)).astype(np.float32)

    def rescale(codes: Voxels) -> Voxels:
        return values[codes.astype(np.uint16)]

    return {"axes": "yzx", "rescale": rescale}
