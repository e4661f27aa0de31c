"""overlay.png: a marked picture under its statement, which goes with it wherever it is pasted."""

import functools
import textwrap
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw, ImageFont

from fastmargin.report.wording import NOTICE, TONES, Statement, printable

Strokes: TypeAlias = tuple[tuple[tuple[float, float], ...], ...]  # polylines in the unit square

SIDE = 1280  # px: the overlay's width, and the picture's greatest height in it
SQUARE = ((0, 0), (1, 0), (1, 1), (0, 1), (0, 0))
SLASH, BACKSLASH, DASH = ((0, 1), (1, 0)), ((0, 0), (1, 1)), ((0, 0.5), (1, 0.5))

_MARGIN, _BANNER, _LINE = 24, 72, 30
_LETTERS_A_LINE = 112
_PANEL = "#16181d"
_SPELLINGS = {"mm²": "sq mm", "µm": "um", "×": "x"}


@dataclass(frozen=True)
class Key:
    """An entry of the legend."""

    legend: str
    colour: str
    weight: int = 10  # of the line, in screen pixels
    strokes: Strokes = (DASH,)


def fitted(picture: Image.Image, shape: tuple[float, float] | None = None) -> Image.Image:
    """An RGB copy whose longer side is the overlay's, in proportion to this width and height."""
    shape = shape or picture.size
    width, height = (max(1, round(side * SIDE / max(shape))) for side in shape)
    return picture.resize((width, height), Image.Resampling.BILINEAR, None, 1).convert("RGB")


def framed(picture: Image.Image, statement: Statement, keys: Sequence[Key]) -> Image.Image:
    """`picture` is no larger than a fitted one."""
    lines = [
        (line, colour)
        for group, colour in ((statement.cautions, "#ffe9a8"), (statement.grounds, "white"))
        for sentence in group
        for line in textwrap.wrap(_plain(sentence), _LETTERS_A_LINE)
    ]
    top = _BANNER + _LINE * len(lines) + _MARGIN
    whole = Image.new("RGB", (SIDE, top + picture.height + 2 * _LINE + _MARGIN), _PANEL)
    whole.paste(picture, ((SIDE - picture.width) // 2, top))

    draw, headline, name = ImageDraw.Draw(whole), _plain(statement.headline), _plain(statement.name)
    draw.rectangle((0, 0, SIDE, _BANNER), TONES[statement.tone])
    taken = text(draw, (_MARGIN, _BANNER / 2), headline, 38 if len(headline) < 36 else 26, "lm")
    room = max(4, int(SIDE - taken - 3 * _MARGIN) // 13)
    name = name if len(name) <= room else "..." + name[3 - room :]
    text(draw, (SIDE - _MARGIN, _BANNER / 2), name, 20, "rm")
    for number, (line, colour) in enumerate(lines):
        text(draw, (_MARGIN, _BANNER + _MARGIN + 2 + _LINE * number), line, 21, "lm", colour)
    x, y = float(_MARGIN), top + picture.height + _MARGIN + 2
    for key in keys:
        icon = [np.array(line) * 20.0 + (x, y - 10) for line in key.strokes]
        stroke(draw, icon, key.colour, key.weight, halo=False)
        x += 60 + text(draw, (x + 30, y), key.legend, 18, "lm")
    text(draw, (_MARGIN, whole.height - _MARGIN), NOTICE, 16, "lm")
    return whole


def scale_steps(side_px: int, pixel_size_um: float | None) -> list[tuple[float, str]]:
    """Round lengths for a scale bar, rising: each in the image's pixels, with its caption."""
    per_px = pixel_size_um or 1
    powers = range(max(0, int(np.ceil(np.log10(side_px * per_px)))) + 1)
    steps = []
    for length in (digit * 10**power for power in powers for digit in (1, 2, 5)):
        metric = f"{length // 1000} mm" if length >= 1000 else f"{length} µm"
        steps.append((length / per_px, metric if pixel_size_um else f"{length} px"))
    return steps


def add_scale_bar(picture: Image.Image, width_px: int, pixel_size_um: float | None) -> None:
    """`picture` shows an image that is `width_px` wide."""
    steps, zoom = scale_steps(width_px, pixel_size_um), picture.width / width_px
    length, caption = max((step for step in steps if step[0] <= width_px / 4), default=steps[0])
    draw, y = ImageDraw.Draw(picture), picture.height - _MARGIN
    stroke(draw, [np.array([(_MARGIN, y), (_MARGIN + length * zoom, y)])], "white", 5, halo=True)
    text(draw, (_MARGIN, y - 10), caption, 20, "ls", halo=2)


def stroke(
    draw: ImageDraw.ImageDraw,
    lines: Sequence[NDArray[np.float64]],
    colour: str,
    width: int,
    *,
    halo: bool,
) -> None:
    for ink, thickness in [("black", width + 2 * min(width, 2))] * halo + [(colour, width)]:
        for line in lines:
            draw.line(line.ravel().tolist(), ink, thickness)


def text(
    draw: ImageDraw.ImageDraw,
    at: tuple[float, float],
    words: str,
    size: int,
    anchor: str,
    colour: str = "white",
    halo: int = 0,
) -> float:
    """Gives the text's width."""
    font, words = _font(size), _plain(words)
    draw.text(at, words, colour, font, anchor, stroke_width=halo, stroke_fill="black")
    return draw.textlength(words, font)


@functools.cache
def _font(size: int) -> ImageFont.FreeTypeFont | ImageFont.ImageFont:
    return ImageFont.load_default(size)


def _plain(words: str) -> str:
    """Pillow's built-in font has little beyond ASCII."""
    for symbol, spelling in _SPELLINGS.items():
        words = words.replace(symbol, spelling)
    letters = unicodedata.normalize("NFD", printable(words))
    bare = "".join(c for c in letters if not unicodedata.combining(c))
    return bare.encode("ascii", "backslashreplace").decode()
