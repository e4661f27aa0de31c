"""A mask's values in bands of rows: a grey level, a palette's index, or a colour."""

import contextlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import tifffile
from numpy.typing import NDArray
from PIL.PngImagePlugin import PngImageFile

from fastmargin.errors import InputError
from fastmargin.io.common.tiff_damage import check_complete, logged_damage_raised
from fastmargin.io.slides.formats import format_of, open_raster, tiff_metadata
from fastmargin.io.slides.raster import RGB, check_size

COLOUR = 2**40  # added to 0xRRGGBB, which parts it from any grey level
_BAND_PIXELS = 2**22

Values: TypeAlias = NDArray[Any]
Mask: TypeAlias = tuple[tuple[int, int], Iterator[Values]]  # height and width, then the bands


@contextlib.contextmanager
def open_mask(path: Path) -> Iterator[Mask]:
    kind = format_of(path)
    if kind not in ("png", "tiff", "bmp"):
        hint = "; JPEG blurs a mask's values" if kind == "jpeg" else ""
        raise InputError(f"this is not GeoJSON, Aperio XML, or a mask as PNG, TIFF or BMP{hint}")
    # The slide reader streams, but gives a palette's colours, and only 8 or 16 bits.
    whole = _png_indices(path) if kind == "png" else _tiff_values(path) if kind == "tiff" else None
    if whole is not None:
        yield (len(whole), whole.shape[1]), iter(np.split(whole, _edges(*whole.shape)[1:-1]))
        return
    with open_raster(path) as raster:
        if raster.orientation != 1:
            raise InputError("the mask has an orientation tag; save it upright")
        colours = [index for index, name in enumerate(raster.channels) if name != "alpha"]
        if len(colours) > 1 and tuple(raster.channels[index] for index in colours) != RGB:
            raise InputError(f"a mask has one channel, or is RGB; this has {len(colours)}")
        picks = (*colours, raster.alpha) if raster.alpha is not None else tuple(colours)
        with contextlib.closing(raster.rows(picks, _edges(raster.height, raster.width), 1)) as rows:
            yield (raster.height, raster.width), (_values(band, len(colours)) for band in rows)


def _edges(height: int, width: int) -> list[int]:
    return [*range(0, height, max(1, _BAND_PIXELS // width)), height]


def _values(band: Values, colours: int) -> Values:
    values = band[..., 0]
    if colours == 3 and (tinted := (values != band[..., 1]) | (values != band[..., 2])).any():
        values = values.astype(np.int64)
        values[tinted] = COLOUR + (band[tinted, :3] >> 8 * (band.itemsize - 1)) @ [65536, 256, 1]
    return values if band.shape[2] == colours else np.where(band[..., colours] > 0, values, 0)


def _png_indices(path: Path) -> Values | None:
    with PngImageFile(path) as image:  # Image.open would apply Pillow's cap on pixels
        if image.mode != "P":
            return None
        check_size(image.height, image.width)
        palette = np.reshape(image.getpalette() or [], (-1, 3))
        return None if _is_grey(palette) else np.asarray(image)


def _tiff_values(path: Path) -> Values | None:
    with logged_damage_raised(), tifffile.TiffFile(path) as tiff:
        series = tiff_metadata.specimen_series(tiff)
        page = series.keyframe
        is_indexed = page.photometric == tifffile.PHOTOMETRIC.PALETTE
        is_inverted = page.photometric == tifffile.PHOTOMETRIC.MINISWHITE
        if series.ndim != 2 or (
            page.dtype in (np.uint8, np.uint16) and not is_indexed and not is_inverted
        ):
            return None
        check_size(page.imagelength, page.imagewidth)
        check_complete(page, "the mask")
        return series.asarray()


def _is_grey(palette: Values) -> bool:
    """Programs that shrink a grey picture give it a palette, in any order."""
    return bool((palette == palette[:, :1]).all())
