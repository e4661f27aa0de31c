"""Subtraction images, with the lesion and the boxes drawn on them."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw

from fastmargin.dce.prepared import Prepared
from fastmargin.dce.result import Result
from fastmargin.report import overlay
from fastmargin.report.wording import Statement

COLOURS = {"quarter": "#56b4e9", "region": "#f0e442", "lesion": "#ff6e3a", "detected": "#00d9a0"}
_TILE_PX = 128


def overviews(case: Prepared) -> list[Image.Image]:
    """The centre slice of each subtraction, with the quarter and the region."""
    facts, pictures = case.facts, []
    for image in case.overview:
        pictures.append(picture := _grey(image, case))
        scale = np.tile(np.divide(image.shape, facts.shape[1:]), 2)
        for name, box in (("quarter", facts.quarter_box), ("region", facts.region_box)):
            if box is not None:
                top, left, bottom, right = (scale * box).round().tolist()
                corners = left, top, max(left, right - 1), max(top, bottom - 1)
                ImageDraw.Draw(picture).rectangle(corners, outline=COLOURS[name], width=2)
    return pictures


def case_overlay(subtractions: list[Image.Image], said: Statement) -> Image.Image:
    """The overviews side by side."""
    picture = overlay.fitted(Image.fromarray(np.hstack([np.asarray(s) for s in subtractions])))
    draw, width = ImageDraw.Draw(picture), picture.width / len(subtractions)
    for number in range(len(subtractions)):
        for words, at in (("R", 0.05), (f"Subtraction {number + 1}", 0.5), ("L", 0.95)):
            overlay.text(draw, ((number + at) * width, 16), words, 18, "mm", halo=2)
    keys = [overlay.Key(k, COLOURS[k], 2, (overlay.SQUARE,)) for k in ("quarter", "region")]
    return overlay.framed(picture, said, keys)


def slice_tiles(result: Result) -> list[Image.Image]:
    """The first channel of what the network saw, for each piece of evidence."""
    case, network = result.prepared, result.provenance.settings.network
    images, rows = case.input_for(network), case.rows_for(network)
    tiles = []
    for image, row, evidence in zip(images, rows, result.evidence, strict=True):
        tile = _grey(image[0], case).resize((_TILE_PX, _TILE_PX), Image.Resampling.BILINEAR)
        if evidence.box is None:
            _outline(tile, case.outline[row])
        else:
            centre, size = np.reshape(evidence.box, (2, 2)) * _TILE_PX
            corners = np.concatenate([centre - size / 2, centre + size / 2]).tolist()
            ImageDraw.Draw(tile).rectangle(corners, outline=COLOURS["detected"], width=2)
        tiles.append(tile)
    return tiles


def _grey(image: NDArray[Any], case: Prepared) -> Image.Image:
    """One window for all of a case's pictures, so that they can be compared."""
    low, high = float(case.overview.min()), float(case.overview.max())
    levels = (image.astype(np.float32) - low) * (255 / (high - low or 1))
    return Image.fromarray(levels.clip(0, 255).astype(np.uint8)).convert("RGB")


def _outline(tile: Image.Image, lesion: NDArray[np.bool_]) -> None:
    inside = np.asarray(Image.fromarray(lesion).resize(tile.size))
    around = np.pad(inside, 1)
    edge = inside & ~(around[2:, 1:-1] & around[:-2, 1:-1] & around[1:-1, 2:] & around[1:-1, :-2])
    tile.paste(COLOURS["lesion"], mask=Image.fromarray(edge))
