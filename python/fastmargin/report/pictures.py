"""A slide reduced, with close-ups, in one pass and bounded memory; colours; picture files."""

import io
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import imagecodecs
import numpy as np
from numpy.typing import NDArray
from PIL import Image

from fastmargin.io.slides import Slide
from fastmargin.ops.arrays import to_numpy
from fastmargin.ops.gather import resized_rgb

Box: TypeAlias = tuple[int, int, int, int]  # y, x, height, width

PREVIEW_SIDE = 3072
CLOSE_UP_SIDE = 600
_BAND_ROWS = 512
_TILE_COLUMNS = 16384
# From 0 to 1. Lightness rises throughout, so it reads the same without colour vision.
_RAMP = np.array([(14, 12, 60), (92, 30, 140), (200, 70, 100), (250, 160, 40), (255, 250, 170)])


@dataclass(frozen=True)
class Pictures:
    preview: Image.Image
    close_ups: list[Image.Image]


def take_pictures(slide: Slide, boxes: Sequence[Box], white_level: int, threads: int) -> Pictures:
    def reduced(pixels: NDArray[Any], factor: int) -> NDArray[np.uint8]:
        size = [-(-side // factor) for side in pixels.shape[:2]]
        return resized_rgb(pixels, size, slide.channel_order, threads, white_level)

    factor = -(-max(slide.height, slide.width) // PREVIEW_SIDE)
    rows, columns = (max(1, size // factor) * factor for size in (_BAND_ROWS, _TILE_COLUMNS))
    strips = []
    crops: list[list[NDArray[Any]]] = [[] for _ in boxes]
    for band in slide.bands([*range(0, slide.height, rows), slide.height], threads):
        for offset in range(0, len(band.pixels), rows):
            pixels, top = to_numpy(band.pixels[offset : offset + rows]), band.y + offset
            tiles = [pixels[:, x : x + columns] for x in range(0, slide.width, columns)]
            strips.append(np.hstack([reduced(tile, factor) for tile in tiles]))
            for pieces, (y, x, height, width) in zip(crops, boxes, strict=True):
                if y < top + rows and top < y + height:
                    pieces.append(pixels[max(0, y - top) : y + height - top, x : x + width].copy())

    close_ups = [
        Image.fromarray(reduced(np.vstack(pieces), -(-max(box[2:]) // CLOSE_UP_SIDE)))
        for pieces, box in zip(crops, boxes, strict=True)
    ]
    return Pictures(Image.fromarray(np.vstack(strips)), close_ups)


def ramp(count: int = 256, start: float = 0) -> NDArray[np.uint8]:
    """So many colours, from dark to light."""
    at, stops = np.linspace(start, 1, count), np.linspace(0, 1, len(_RAMP))
    return np.array([np.interp(at, stops, channel) for channel in _RAMP.T], np.uint8).T.copy()


def heat_colours(values: NDArray[np.floating]) -> NDArray[np.uint8]:
    """The ramp's colour for each value from 0 to 1."""
    return np.asarray(ramp().take((255 * np.nan_to_num(values).clip(0, 1)).astype(np.uint8), 0))


def css_colours(colours: NDArray[np.uint8]) -> list[str]:
    return [f"#{rgb.tobytes().hex()}" for rgb in colours]


def png(picture: Image.Image) -> bytes:
    """With one filter and run lengths alone: on tissue, a search for more finds little."""
    strategy, sub = imagecodecs.PNG.STRATEGY.RLE, imagecodecs.PNG.FILTER.SUB
    return bytes(imagecodecs.png_encode(np.asarray(picture), 1, strategy=strategy, filter=sub))


def jpeg(picture: Image.Image, quality: int, **options: int) -> bytes:
    picture.save(file := io.BytesIO(), "JPEG", quality=quality, **options)
    return file.getvalue()
