"""The slide with its patches and foci, under the verdict."""

import dataclasses

import numpy as np
from PIL import Image, ImageDraw

from fastmargin.duv.result import Result
from fastmargin.report.duv import marks, wording
from fastmargin.report.overlay import SIDE, Key, add_scale_bar, fitted, framed, stroke, text

_FOCI_NUMBERED = 30


def overlay(result: Result, preview: Image.Image, name: str) -> Image.Image:
    zoom, picture = SIDE / max(result.height, result.width), fitted(preview)
    draw = ImageDraw.Draw(picture)

    # Lines thin as patches shrink, or they would cover the tissue.
    patch_px = zoom * int(result.patches.width.max(initial=0))
    heaviest, halo = int(np.clip(patch_px // 14, 1, 3)), patch_px >= 24
    for mark in reversed(marks.MARKS):
        lines = [line * zoom for line in mark.lines(result.patches)]
        stroke(draw, lines, mark.colour, min(mark.weight, heaviest), halo=halo)
    rings = [ring * zoom for ring in marks.rings(marks.outlines(result))]
    stroke(draw, rings, "white", max(2, heaviest), halo=True)
    for number, focus in reversed(list(enumerate(result.foci[:_FOCI_NUMBERED], 1))):
        x, y = (max(15, at * zoom - 8) for at in marks.label_point(result, focus))
        draw.circle((x, y), 14, "white", "black", 2)
        text(draw, (x, y), str(number), 17, "mm", "black")
    add_scale_bar(picture, result.width, result.pixel_size_um)

    said = wording.statement(result, name)
    said = dataclasses.replace(said, grounds=[wording.foci_line(result), *said.grounds])
    return framed(picture, said, [*marks.MARKS, Key("focus", "white", 3)])
