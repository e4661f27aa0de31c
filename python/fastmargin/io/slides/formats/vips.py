"""The header of a JPEG or PNG file, through libvips, which has no pixel cap and prints nothing."""

from pathlib import Path

import numpy as np
import pyvips

from fastmargin.errors import InputError
from fastmargin.io.slides import pixel_size
from fastmargin.io.slides.raster import GREY, RGB, Raster, ReadRows

_EXIF_UNIT = "exif-ifd0-ResolutionUnit"


def load(path: Path, loader: str) -> pyvips.Image:
    # A source keeps the file out of libvips's cache, and brackets from being read as options.
    with path.open("rb") as file:
        source = pyvips.Source.new_from_descriptor(file.fileno())  # which it duplicates
    return pyvips.Operation.call(loader, source, access="sequential", fail_on="warning")


def describe(image: pyvips.Image, rows: ReadRows) -> Raster:
    if image.interpretation == "cmyk":
        raise InputError("unsupported colour space CMYK; export it as RGB")
    colours = RGB if image.bands >= 3 else GREY
    has_alpha = image.bands > len(colours)
    return Raster(
        height=image.height,
        width=image.width,
        dtype=np.dtype(np.uint16 if image.format == "ushort" else np.uint8),
        channels=(*colours, "alpha") if has_alpha else colours,
        rows=rows,
        alpha=len(colours) if has_alpha else None,
        orientation=image.get("orientation") if image.get_typeof("orientation") else 1,
        pixel_size_um=_pixel_size_um(image),
    )


def _pixel_size_um(image: pyvips.Image) -> float | None:
    # libvips takes an EXIF resolution of unit 1, which means none, for pixels per millimetre.
    if image.get_typeof(_EXIF_UNIT) and image.get(_EXIF_UNIT).startswith("1 "):
        return None
    return pixel_size.from_resolution(image.xres, image.yres, "mm")
