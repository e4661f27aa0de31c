"""The header of a Thorlabs .oct file. Its lengths are in millimetres."""

import math
from collections.abc import Iterable
from typing import IO
from xml.etree.ElementTree import Element

from defusedxml import ElementTree

from fastmargin.errors import InputError
from fastmargin.io.failures import damaged
from fastmargin.io.volumes.base import Spacing

HEADER, INTENSITY = "header.xml", "data/intensity.data"
_MAX_HEADER_BYTES = 16 * 2**20


def unprocessed(members: Iterable[str]) -> InputError:
    is_raw = any(name.startswith("data/spectral") for name in members)
    return InputError(
        f"this Thorlabs file holds {'only raw spectra' if is_raw else 'no intensity'}; in "
        "ThorImage, save it with processed data"
    )


def read_header(file: IO[bytes], voxel_um: Spacing | None) -> tuple[list[int], list[float]]:
    """The intensity's shape and spacing, as y, x, z. A spacing that is not stated is NaN."""
    root = ElementTree.fromstring(file.read(_MAX_HEADER_BYTES))
    entries = (
        entry
        for entry in root.iter("DataFile")
        if (entry.text or "").strip().replace("\\", "/").casefold() == INTENSITY
    )
    if (entry := next(entries, None)) is None:
        raise damaged("its header does not describe the intensity")
    shape = [int(entry.get(f"Size{axis}", 1)) for axis in "YXZ"]
    y, x, z = (
        _spacing_um(root, entry, axis, size) for axis, size in zip("YXZ", shape, strict=True)
    )
    if voxel_um is None:
        _check_depth_is_in_air(root, z, 1000 * _number(entry.get("RangeZ")) / shape[2])
    return shape, [x if shape[0] == 1 else y, x, z]


def _spacing_um(root: Element, entry: Element, axis: str, size: int) -> float:
    stated_mm = (
        _number(root.findtext(f"Image/PixelSpacing/Spacing{axis}")),
        _number(root.findtext(f"Image/SizeReal/Size{axis}")) / size,
        _number(entry.get(f"Range{axis}")) / size,
    )
    # The Image element describes the intensity only where their sizes agree.
    if _number(root.findtext(f"Image/SizePixel/Size{axis}") or str(size)) != size:
        stated_mm = (math.nan, math.nan, stated_mm[2])
    return next((1000 * spacing for spacing in stated_mm if spacing > 0), math.nan)


def _check_depth_is_in_air(root: Element, depth_um: float, from_range_um: float) -> None:
    """Readers of this format differ on which lengths the header's refractive index has divided.

    So a depth is taken only where the index is 1, or where the header holds it both ways.
    """
    index = _number(root.findtext(".//RefractiveIndex") or "1")
    is_shown = math.isclose(depth_um, index * from_range_um, rel_tol=0.01)
    if depth_um > 0 and not math.isclose(index, 1, rel_tol=0.005) and not is_shown:
        raise InputError(
            f"it was saved with a refractive index of {index:g}, and does not show whether its "
            f"depth step in air is {depth_um:.4g} or {depth_um * index:.4g} µm; pass the "
            "instrument's with voxel_um= or --voxel-um, as y, x and depth in air"
        )


def _number(text: str | None) -> float:
    return float(text.replace(",", ".")) if text else math.nan
