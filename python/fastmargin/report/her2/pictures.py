"""The map of scores over a slide, and Grad-CAM maps side by side."""

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw

from fastmargin.her2.explanation import ExplainedTile
from fastmargin.her2.result import Result
from fastmargin.report import overlay
from fastmargin.report.pictures import css_colours, heat_colours, ramp
from fastmargin.report.wording import Statement

_PANEL, _CAPTION, _GAP = 384, 30, 6
_OPACITY = 0.55
_REGION_SIDE = 1024


def class_colours(count: int) -> NDArray[np.uint8]:
    """From light to dark as the class rises, so that the order shows without colour vision."""
    return ramp(count, start=0.2)[::-1]


def score_map(result: Result) -> Image.Image:
    """Tiles that were not scored stay as they are."""
    cells, (height, width, _) = result.layout.cells, result.preview.shape
    row, col = (
        np.searchsorted(edges, (np.arange(side) + 0.5) * edges[-1] / side, "right") - 1
        for edges, side in ((cells.y_edges, height), (cells.x_edges, width))
    )
    classes, plain = result.tile_classes[np.ix_(row, col)], Image.fromarray(result.preview)
    colours = Image.fromarray(class_colours(len(result.classes)).take(classes, 0))
    gray = plain.convert("L").convert("RGB")  # the stain would shift the hues
    return Image.composite(Image.blend(gray, colours, 0.7), plain, Image.fromarray(classes >= 0))


def score_overlay(result: Result, scores: Image.Image, said: Statement) -> Image.Image:
    picture, colours = overlay.fitted(scores), css_colours(class_colours(len(result.classes)))
    overlay.add_scale_bar(picture, result.layout.cells.size[1], result.provenance.pixel_size_um)
    return overlay.framed(picture, said, list(map(overlay.Key, result.classes, colours)))


def side_by_side(tile: ExplainedTile, *, synthetic: bool) -> Image.Image:
    """The tile, and then each layer's map over it."""
    plain = Image.fromarray(tile.pixels).resize((_PANEL, _PANEL))
    gray = plain.convert("L").convert("RGB")
    panels = [("H&E, synthetic model" if synthetic else "H&E", plain)]
    for name, heat in tile.maps.items():
        colours = Image.fromarray(heat_colours(heat))
        panels.append((name, Image.blend(gray, colours.resize(plain.size), _OPACITY)))
    sheet = Image.new("RGB", (len(panels) * (_PANEL + _GAP) - _GAP, _CAPTION + _PANEL), "white")
    draw = ImageDraw.Draw(sheet)
    for number, (caption, panel) in enumerate(panels):
        sheet.paste(panel, (number * (_PANEL + _GAP), _CAPTION))
        overlay.text(draw, (number * (_PANEL + _GAP), 2), caption, 20, "la", "black")
    return sheet


def region_picture(tile: ExplainedTile) -> Image.Image:
    """The tile, faded outside the region."""
    plain = Image.fromarray(tile.pixels).resize((_REGION_SIDE, _REGION_SIDE))
    faded = Image.blend(plain, Image.new("RGB", plain.size, "white"), 0.6)
    return Image.composite(plain, faded, Image.fromarray(tile.region).resize(plain.size))
