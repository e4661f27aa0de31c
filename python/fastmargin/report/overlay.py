"""The overlay picture: the slide with its patches and foci, under the verdict."""

import io
import unicodedata

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw, ImageFont

from fastmargin.duv.result import Result
from fastmargin.report import marks, wording

_SIDE = 1280  # px: the picture's width, and the slide's greatest height in it
_MARGIN = 24
_LINE = 30
_PANEL = "#16181d"
_FOCI_NUMBERED = 30


def overlay_png(result: Result, preview: Image.Image, name: str) -> bytes:
    file = io.BytesIO()
    overlay(result, preview, name).save(file, "PNG", compress_level=1)
    return file.getvalue()


def overlay(result: Result, preview: Image.Image, name: str) -> Image.Image:
    slide = _marked_slide(result, preview)
    lines = [wording.foci_line(result), *wording.grounds(result), *wording.cautions(result)]
    top = 72 + _LINE * len(lines) + _MARGIN
    picture = Image.new("RGB", (_SIDE, top + slide.height + 2 * _LINE + _MARGIN), _PANEL)
    picture.paste(slide, ((_SIDE - slide.width) // 2, top))

    draw = ImageDraw.Draw(picture)
    draw.rectangle((0, 0, _SIDE, 72), marks.VERDICT_COLOURS[result.label])
    _text(draw, (_MARGIN, 36), wording.headline(result), 38, "lm")
    _text(draw, (_SIDE - _MARGIN, 36), _tail(name, 44), 20, "rm")
    for number, line in enumerate(lines):
        _text(draw, (_MARGIN, 72 + _MARGIN + 2 + _LINE * number), line, 21, "lm")
    _legend(draw, top + slide.height + _MARGIN + 2)
    _text(draw, (_MARGIN, picture.height - _MARGIN), wording.NOTICE, 16, "lm")
    return picture


def _marked_slide(result: Result, preview: Image.Image) -> Image.Image:
    zoom = _SIDE / max(result.height, result.width)
    size = max(1, round(result.width * zoom)), max(1, round(result.height * zoom))
    picture = preview.resize(size, Image.Resampling.BILINEAR)
    draw = ImageDraw.Draw(picture)

    # Lines thin as patches shrink, or they would cover the tissue.
    patch_px = zoom * int(result.patches.width.max(initial=0))
    heaviest, halo = int(np.clip(patch_px // 14, 1, 3)), patch_px >= 24
    for mark in reversed(marks.MARKS):
        lines = [line * zoom for line in mark.lines(result.patches)]
        _stroke(draw, lines, mark.colour, min(mark.weight, heaviest), halo=halo)
    for focus in result.foci:
        rings = [ring * zoom for ring in marks.rings(marks.outline(result, focus))]
        _stroke(draw, rings, "white", max(2, heaviest), halo=True)
    for number, focus in reversed(list(enumerate(result.foci[:_FOCI_NUMBERED], 1))):
        x, y = (max(15, at * zoom - 8) for at in marks.label_point(result, focus))
        draw.circle((x, y), 14, "white", "black", 2)
        _text(draw, (x, y), str(number), 17, "mm", "black")

    steps = marks.scale_steps(result)
    length, caption = max((s for s in steps if s[0] * zoom <= picture.width / 4), default=steps[0])
    y = picture.height - _MARGIN
    _stroke(draw, [np.array([(_MARGIN, y), (_MARGIN + length * zoom, y)])], "white", 5, halo=True)
    _text(draw, (_MARGIN, y - 10), caption, 20, "ls", halo=2)
    return picture


def _legend(draw: ImageDraw.ImageDraw, y: int) -> None:
    x: float = _MARGIN
    for mark in marks.MARKS:
        lines = [np.array(stroke) * 20.0 + (x, y - 10) for stroke in mark.strokes]
        _stroke(draw, lines, mark.colour, mark.weight, halo=False)
        x += 60 + _text(draw, (x + 30, y), mark.legend, 18, "lm")
    _stroke(draw, [np.array([(x, y), (x + 20, y)])], "white", 3, halo=False)
    _text(draw, (x + 30, y), "focus", 18, "lm")


def _stroke(
    draw: ImageDraw.ImageDraw,
    lines: list[NDArray[np.float64]],
    colour: str,
    width: int,
    *,
    halo: bool,
) -> None:
    for ink, thickness in [("black", width + 2 * min(width, 2))] * halo + [(colour, width)]:
        for line in lines:
            draw.line(line.ravel().tolist(), ink, thickness)


def _text(
    draw: ImageDraw.ImageDraw,
    at: tuple[float, float],
    text: str,
    size: int,
    anchor: str,
    colour: str = "white",
    halo: int = 0,
) -> float:
    """Gives the text's width. Pillow's built-in font has little beyond ASCII."""
    font, text = ImageFont.load_default(size), text.replace("mm²", "sq mm").replace("µm", "um")
    draw.text(at, text, colour, font, anchor, stroke_width=halo, stroke_fill="black")
    return draw.textlength(text, font)


def _tail(name: str, length: int) -> str:
    name = "".join(c for c in unicodedata.normalize("NFD", name) if not unicodedata.combining(c))
    name = name.encode("ascii", "backslashreplace").decode()
    return name if len(name) <= length else "..." + name[3 - length :]
