"""One channel of a file or an array, as the 8-bit image that the method is defined on."""

import math
import os
from dataclasses import dataclass, field
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from fastmargin.confocal._imaging import cv2
from fastmargin.confocal.settings import FIELD_UM, PAPER_PIXEL_UM
from fastmargin.errors import InputError
from fastmargin.io.slides import Slide, open_channel
from fastmargin.io.slides.pixel_size import checked_pixel_size_um
from fastmargin.ops.arrays import Array, to_numpy, whole_number
from fastmargin.ops.grid import Grid

Source: TypeAlias = str | os.PathLike[str] | Array
Gray: TypeAlias = NDArray[np.uint8]

MAX_PIXELS = 2**31
FINEST_UM, COARSEST_UM = 0.1, 2.0
_BAND_ROWS = 1024


@dataclass(frozen=True, eq=False)
class Image:
    pixels: Gray = field(repr=False)
    pixel_size_um: float | None
    source: str | None = None
    has_unwritten_space: bool = False

    @property
    def size(self) -> tuple[int, int]:
        return self.pixels.shape[0], self.pixels.shape[1]

    @property
    def working_um(self) -> float:
        """The pixel size that sets the size of a nucleus or a field: the paper's, if unknown."""
        return self.pixel_size_um or PAPER_PIXEL_UM

    @property
    def reported_um(self) -> float:
        """The pixel size that scales results: NaN if unknown, so that none rests on a guess."""
        return self.pixel_size_um or math.nan


def field_grid(size: tuple[int, int], pixel_um: float) -> Grid:
    return Grid.of_patches(size, round(FIELD_UM / pixel_um))


def thread_count(threads: int | None) -> int:
    if threads is None:
        return max(1, cv2.getNumberOfCPUs())  # it heeds the affinity mask and a container's quota
    return whole_number("threads", threads, least=1)


def read_image(
    source: Source,
    channels: str | int | None,
    pixel_size_um: float | None,
    white_level: int | None,
    threads: int,
) -> Image:
    if white_level is not None and not 255 <= whole_number("white_level", white_level) <= 65535:
        raise InputError(f"white_level must be from 255 to 65535, not {white_level}")
    if isinstance(source, str | os.PathLike):
        with open_channel(source, channels, pixel_size_um=pixel_size_um) as slide:
            return _read_slide(slide, white_level, threads)
    if channels is not None:
        raise InputError("channels= is for files; index the array instead: image[..., 1]")
    if isinstance(source, np.ma.MaskedArray):
        raise InputError("the image is a masked array; pass image.filled(0) to hide masked pixels")
    pixels = to_numpy(source)
    if pixels.ndim != 2 or not pixels.size or pixels.dtype not in (np.uint8, np.uint16):
        raise InputError(
            f"the image must be height × width, uint8 or uint16, not {pixels.shape} {pixels.dtype}"
        )
    if pixel_size_um is not None:
        pixel_size_um = checked_pixel_size_um(pixel_size_um)
    check_geometry("the image", pixels.size, pixel_size_um)
    return Image(_eight_bits("the image", np.ascontiguousarray(pixels), white_level), pixel_size_um)


def check_geometry(name: str, pixels: int, pixel_size_um: float | None) -> None:
    if pixels > MAX_PIXELS:
        raise InputError(f"{name}: {pixels:,} pixels is over the limit of {MAX_PIXELS:,}")
    if pixel_size_um is not None and not FINEST_UM <= pixel_size_um <= COARSEST_UM:
        raise InputError(
            f"{name}: nuclei are measured in pixels of {FINEST_UM:g} to {COARSEST_UM:g} µm, not "
            f"{pixel_size_um:.3g}; if that size is wrong, pass --pixel-size-um (pixel_size_um=)"
        )


def _read_slide(slide: Slide, white_level: int | None, threads: int) -> Image:
    name = str(slide.source)
    check_geometry(name, slide.height * slide.width, slide.pixel_size_um)
    pixels: NDArray[Any] = np.empty(0)
    for band in slide.bands([*range(0, slide.height, _BAND_ROWS), slide.height], threads):
        first, *others = np.moveaxis(band.pixels, 2, 0)
        if not all(np.array_equal(first, other) for other in others):
            raise InputError(
                f"{name}: this is a colour image; choose the channel of the nuclear stain with "
                "--channels (channels=): red, green or blue"
            )
        if band.y == 0:
            pixels = np.empty((slide.height, slide.width), first.dtype)
        pixels[band.y : band.y + len(first)] = first
    gray = _eight_bits(name, pixels, white_level)
    return Image(gray, slide.pixel_size_um, name, slide.has_unwritten_space)


def _eight_bits(name: str, pixels: NDArray[Any], white_level: int | None) -> Gray:
    """A stretch of each image would change what a grey level means, so the scale is fixed."""
    if pixels.dtype == np.uint8:
        return pixels
    if white_level is None and (brightest := int(pixels.max())) < 2**14:
        raise InputError(
            f"{name}: its brightest 16-bit sample is only {brightest}; give the detector's full "
            "scale with --white-level (white_level=), such as 4095 for 12 bits, or 65535"
        )
    return np.asarray(cv2.convertScaleAbs(pixels, alpha=255 / (white_level or 65535)), np.uint8)


def gray_counts(gray: Gray, where: NDArray[np.bool_] | None = None) -> NDArray[np.float64]:
    """How many pixels have each of the 256 levels."""
    mask = None if where is None else where.view(np.uint8)
    return np.asarray(cv2.calcHist([gray], [0], mask, [256], [0, 256]), np.float64).ravel()


def gray_quantile(counts: NDArray[np.float64], share: float) -> int:
    return int(np.searchsorted(counts.cumsum(), share * counts.sum()))
