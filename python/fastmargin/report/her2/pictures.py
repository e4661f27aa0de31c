"""The map of scores over a slide, and Grad-CAM maps side by side."""

import numpy as np
from matplotlib import colormaps
from numpy.typing import NDArray
from PIL import Image, ImageDraw, ImageFont

from fastmargin.her2.explanation import ExplainedTile
from fastmargin.her2.result import Result

_PANEL, _CAPTION, _GAP = 384, 30, 6
_OPACITY = 0.55
_REGION_SIDE = 1024


def class_colours(count: int) -> NDArray[np.uint8]:
    """From light to dark as the class rises, so that the order shows without colour vision."""
    return np.asarray(colormaps["viridis"](np.linspace(1, 0.15, count), bytes=True))[:, :3]


def score_map(result: Result) -> Image.Image:
    """Tiles that were not scored stay as they are."""
    cells, (height, width, _) = result.layout.cells, result.preview.shape
    row, col = (
        np.searchsorted(edges, (np.arange(side) + 0.5) * edges[-1] / side, "right") - 1
        for edges, side in ((cells.y_edges, height), (cells.x_edges, width))
    )
    classes, pixels = result.tile_classes[np.ix_(row, col)], result.preview.copy()
    scored = classes >= 0
    gray = pixels[scored].mean(1, keepdims=True, dtype=np.float32)  # the stain would shift the hues
    pixels[scored] = 0.3 * gray + 0.7 * class_colours(len(result.classes))[classes[scored]]
    return Image.fromarray(pixels)


def side_by_side(tile: ExplainedTile, *, synthetic: bool) -> Image.Image:
    """The tile, and then each layer's map over it."""
    plain = Image.fromarray(tile.pixels).resize((_PANEL, _PANEL))
    gray = plain.convert("L").convert("RGB")
    panels = [("H&E, synthetic model" if synthetic else "H&E", plain)]
    for name, heat in tile.maps.items():
        colours = Image.fromarray(colormaps["inferno"](heat, bytes=True)[..., :3])
        panels.append((name, Image.blend(gray, colours.resize(plain.size), _OPACITY)))
    sheet = Image.new("RGB", (len(panels) * (_PANEL + _GAP) - _GAP, _CAPTION + _PANEL), "white")
    draw, font = ImageDraw.Draw(sheet), ImageFont.load_default(20)
    for number, (caption, panel) in enumerate(panels):
        sheet.paste(panel, (number * (_PANEL + _GAP), _CAPTION))
        draw.text((number * (_PANEL + _GAP), 2), caption, "black", font)
    return sheet


def region_picture(tile: ExplainedTile) -> Image.Image:
    """The tile, faded outside the region."""
    plain = Image.fromarray(tile.pixels).resize((_REGION_SIDE, _REGION_SIDE))
    faded = Image.blend(plain, Image.new("RGB", plain.size, "white"), 0.6)
    return Image.composite(plain, faded, Image.fromarray(tile.region).resize(plain.size))
