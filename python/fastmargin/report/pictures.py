"""A reduced picture of a slide and close-ups of it, from one pass in bounded memory."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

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
