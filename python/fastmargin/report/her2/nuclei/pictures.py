"""Nuclei drawn over their image."""

import numpy as np
from PIL import Image, ImageDraw

from fastmargin.her2.nuclei.result import Nuclei
from fastmargin.report.pictures import Box

OUTLINE = "#00ff50"
_SMALLEST_OUTLINE_PX = 2  # of a ray, as drawn: a smaller nucleus is a dot
_BOLD_OUTLINE_PX = 10


def draw_outlines(
    picture: Image.Image,
    nuclei: Nuclei,
    colour: str = OUTLINE,
    *,
    box: Box | None = None,
) -> Image.Image:
    """On a copy of a picture, at any scale, of the whole image or of this box of it."""
    top, left, height, width = box or (0, 0, nuclei.height, nuclei.width)
    scale, drawn = np.divide(picture.size, (width, height)), picture.convert("RGB")
    reach = nuclei.rays.max(1) * scale.max()
    origins = (nuclei.origins - (left, top)) * scale
    shown = ((origins > -reach[:, None]) & (origins < picture.size + reach[:, None])).all(1)
    pen, is_dot = ImageDraw.Draw(drawn), reach < _SMALLEST_OUTLINE_PX
    thickness = 2 if len(nuclei) and np.median(reach) >= _BOLD_OUTLINE_PX else 1
    pen.point(origins[shown & is_dot].ravel().tolist(), colour)
    for ring in (nuclei.select(shown & ~is_dot).outlines - (left, top)) * scale:
        pen.line([*ring.ravel().tolist(), *ring[0]], colour, thickness)
    return drawn
