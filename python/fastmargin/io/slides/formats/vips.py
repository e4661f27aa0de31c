"""The header of a JPEG or PNG file, through libvips, which has no pixel cap and prints nothing."""

from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
import pyvips

from fastmargin.errors import InputError
from fastmargin.io.slides import pixel_size
from fastmargin.io.slides.raster import GREY, RGB, Picks, Raster, Rows


def load(path: Path, loader: str) -> pyvips.Image:
    # A source keeps the file out of libvips's cache, and brackets from being read as options.
    with path.open("rb") as file:
        source = pyvips.Source.new_from_descriptor(file.fileno())  # which it duplicates
    return pyvips.Operation.call(loader, source, access="sequential", fail_on="warning")


def dtype_of(image: pyvips.Image) -> np.dtype[np.uint8 | np.uint16]:
    return np.dtype(np.uint16 if image.format == "ushort" else np.uint8)


def describe(image: pyvips.Image, rows: Callable[[Picks, Sequence[int], int], Rows]) -> Raster:
    if image.interpretation == "cmyk":
        raise InputError("unsupported colour space CMYK; export it as RGB")
    colours = RGB if image.bands >= 3 else GREY
    has_alpha = image.bands > len(colours)
    return Raster(
        height=image.height,
        width=image.width,
        dtype=dtype_of(image),
        channels=(*colours, "alpha") if has_alpha else colours,
        rows=rows,
        alpha=len(colours) if has_alpha else None,
        orientation=image.get("orientation") if image.get_typeof("orientation") else 1,
        pixel_size_um=pixel_size.from_resolution(image.xres, image.yres, "mm"),
    )
