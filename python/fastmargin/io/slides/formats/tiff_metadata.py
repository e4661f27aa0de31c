"""What a TIFF's dialect says: which image is the specimen, its channels and its pixel size."""

import math
import re
from xml.etree import ElementTree

from tifffile import EXTRASAMPLE, PHOTOMETRIC, RESUNIT, TiffFile, TiffPageSeries

from fastmargin.io.common.tiff_damage import check_directories
from fastmargin.io.common.units import um_per
from fastmargin.io.failures import damaged
from fastmargin.io.slides import pixel_size
from fastmargin.io.slides.raster import GREY, RGB, several_images

_ASSOCIATED = re.compile(r"(label|macro|map|overview|thumbnail)( image)?", re.IGNORECASE)
_DIALECTS_WITH_SCENES = ("ome", "scn")
_CHANNEL_AXES = "CIQ"  # channels, and pages that nothing describes
_AXIS_NAMES = {"Z": "z planes", "T": "time points", "C": "channels"}
_UNITS: dict[int, str] = {
    RESUNIT.INCH: "inch",
    RESUNIT.CENTIMETER: "cm",
    RESUNIT.MILLIMETER: "mm",
    RESUNIT.MICROMETER: "um",
}


def specimen_series(tiff: TiffFile) -> TiffPageSeries:
    """The one image that is not a label, a thumbnail or a lower level of a pyramid."""
    check_directories(tiff)
    candidates = [series for series in tiff.series if not _is_associated(series)]
    if not candidates:
        raise damaged("it holds only a label, a thumbnail or an overview")
    largest = max(candidates, key=_area)
    scenes = [series for series in candidates if not _is_preview(series, largest)]
    if len(scenes) > 1:
        sizes = (f"{s.keyframe.imagewidth} × {s.keyframe.imagelength}" for s in scenes)
        raise several_images(f"{len(scenes)} scenes ({', '.join(sizes)})")
    return largest


def _area(series: TiffPageSeries) -> int:
    return series.keyframe.imagelength * series.keyframe.imagewidth


def _is_associated(series: TiffPageSeries) -> bool:
    texts = (series.name, series.keyframe.description)
    return series.keyframe.is_mask or any(_ASSOCIATED.fullmatch(text) for text in texts)


def _is_preview(series: TiffPageSeries, largest: TiffPageSeries) -> bool:
    if series is largest or series.kind in _DIALECTS_WITH_SCENES:
        return False
    down = series.keyframe.imagelength / largest.keyframe.imagelength
    across = series.keyframe.imagewidth / largest.keyframe.imagewidth
    is_reduction = down < 0.6 and math.isclose(down, across, rel_tol=0.05)
    return series.keyframe.is_reduced or is_reduction or down * across < 1 / 16


def channel_names(tiff: TiffFile, series: TiffPageSeries) -> tuple[str, ...]:
    """A name for each channel, empty where the file gives none."""
    page = series.keyframe
    planes = series.size // page.size
    is_colour = page.photometric != PHOTOMETRIC.MINISBLACK
    if planes > 1 or page.imagedepth > 1:
        sizes = zip(series.axes, series.shape, strict=True)
        stack = {axis: size for axis, size in sizes if axis not in "YXS" and size > 1}
        is_channels = len(stack) == 1 and set(stack) <= set(_CHANNEL_AXES)
        if not is_channels or page.samplesperpixel > 1 or page.photometric == PHOTOMETRIC.PALETTE:
            counts = (f"{size} {_AXIS_NAMES.get(axis, 'pages')}" for axis, size in stack.items())
            raise several_images(" of ".join(counts))

    count = planes * page.samplesperpixel
    stated = _stated_names(tiff, series)
    if is_colour:
        names = [*RGB, *[""] * (count - 3)]
    elif len(stated) == count and any(stated):
        names = stated
    else:
        names = list(GREY) if count == 1 else [""] * count
    for index, kind in enumerate(page.extrasamples, count - len(page.extrasamples)):
        if kind != EXTRASAMPLE.UNSPECIFIED:
            names[index] = "alpha"
    return tuple(names)


def _stated_names(tiff: TiffFile, series: TiffPageSeries) -> list[str]:
    if series.kind == "ome":
        return [
            channel.get("Name", "") for channel in _ome_pixels(tiff, series).findall("{*}Channel")
        ]
    if series.kind == "qpi":
        descriptions = (page.aspage().description for page in series if page is not None)
        return [ElementTree.fromstring(text).findtext("Name", "") for text in descriptions]
    labels = (tiff.imagej_metadata or {}).get("Labels", [])
    return [labels] if isinstance(labels, str) else list(labels)


def _ome_pixels(tiff: TiffFile, series: TiffPageSeries) -> ElementTree.Element:
    images = ElementTree.fromstring(tiff.ome_metadata or "").findall("{*}Image")
    named = [image for image in images if image.get("Name", "") == series.name]
    return named[0].findall("{*}Pixels")[0]


def pixel_size_um(tiff: TiffFile, series: TiffPageSeries) -> float | None:
    page = series.keyframe
    if series.kind == "ome" and "PhysicalSizeX" in (ome := _ome_pixels(tiff, series).attrib):
        x = float(ome["PhysicalSizeX"]) * um_per(ome.get("PhysicalSizeXUnit", "um"))
        y = float(ome.get("PhysicalSizeY", 0)) * um_per(ome.get("PhysicalSizeYUnit", "um"))
        return pixel_size.from_spacing(x, y or x, "um")
    if page.is_svs and (mpp := re.search(r"\|MPP = (\d*[.,]?\d+)", page.description)):
        size = float(mpp[1].replace(",", "."))
        return pixel_size.from_spacing(size, size, "um")
    x, y = page.resolution
    unit = (tiff.imagej_metadata or {}).get("unit") or _UNITS.get(page.resolutionunit, "")
    return pixel_size.from_resolution(x, y, str(unit))
