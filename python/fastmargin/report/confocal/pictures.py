"""Nuclei, ducts and the verdicts of fields, drawn over their image."""

import numpy as np
import shapely
from numpy.typing import NDArray
from PIL import Image, ImageDraw

from fastmargin.confocal._imaging import cv2
from fastmargin.confocal.image import Gray
from fastmargin.confocal.measurement import Measurement
from fastmargin.confocal.verdict import Result
from fastmargin.report import overlay
from fastmargin.report.overlay import BACKSLASH, SLASH, SQUARE, Key
from fastmargin.report.wording import Statement

NUCLEUS, DUCT, LUMEN, DOUBT = (40, 220, 90), (255, 80, 220), (70, 200, 255), (255, 200, 0)
_NAMES = {"nucleus": NUCLEUS, "duct": DUCT, "lumen": LUMEN, "uncertain outline": DOUBT}
KEYS = [Key(name, f"#{bytes(rgb).hex()}") for name, rgb in _NAMES.items()]
_OPACITY = 0.55
_FIELDS = (
    Key("indeterminate", "#ffc800", 2, (SQUARE, SLASH)),
    Key("malignant", "#ff3b1f", 3, (SQUARE, SLASH, BACKSLASH)),
)


def tinted(pixels: Gray, mask: NDArray[np.bool_], factor: int = 1) -> Gray:
    """RGB, with the nuclei green, and `factor` times smaller."""
    gray, cover = _reduced(pixels, factor), _reduced(mask.view(np.uint8), factor, by_sample=True)
    levels = np.arange(256)[:, None].repeat(3, 1)
    palette = np.vstack([levels, (1 - _OPACITY) * levels + _OPACITY * np.array(NUCLEUS)])
    return np.asarray(palette.astype(np.uint8).take(gray + cover * np.uint16(256), 0))


def _reduced(pixels: Gray, factor: int, *, by_sample: bool = False) -> Gray:
    rows, cols = (max(1, side // factor) for side in pixels.shape)
    method = cv2.INTER_NEAREST_EXACT if by_sample else cv2.INTER_AREA
    whole = pixels[: rows * factor, : cols * factor]  # a whole factor is several times faster
    return np.asarray(cv2.resize(whole, (cols, rows), interpolation=method), np.uint8)


def outlined(measured: Measurement, side_px: int, site: int | None = None) -> Image.Image:
    """The whole image or one site, at most this large."""
    window = np.s_[0:, 0:] if site is None else measured.sites[site].window
    pixels, origin = measured.image.pixels[window], (window[1].start, window[0].start)
    factor = -(-max(pixels.shape) // side_px)
    rgb = tinted(pixels, measured.mask[window], factor)
    for index in range(len(measured.ducts)) if site is None else measured.sites[site].ducts:
        duct = measured.ducts[index]
        doubted = [shapely.get_coordinates(duct.outline)] if duct.doubt else []
        for colour, rings in ((DOUBT, doubted), (DUCT, duct.boundaries), (LUMEN, duct.lumens)):
            lines = [((ring - origin) / factor).astype(np.int32) for ring in rings]
            cv2.polylines(rgb, lines, True, colour, 2)
    return Image.fromarray(rgb)


def field_overlay(
    measured: Measurement, judged: Result | None, marked: Image.Image, said: Statement
) -> Image.Image:
    """A mosaic's fields are crossed where malignant, and slashed where indeterminate."""
    picture, width = overlay.fitted(marked), measured.image.size[1]
    keys, draw, zoom = list(KEYS), ImageDraw.Draw(picture), picture.width / width
    if judged and len(measured.sites) > 1:
        keys += _FIELDS
        for key in _FIELDS:
            lines = [
                (np.array(line) * (site.width, site.height) + (site.x, site.y)) * zoom
                for site, verdict in zip(measured.sites, judged.verdicts, strict=True)
                if verdict.label == key.legend
                for line in key.strokes
            ]
            overlay.stroke(draw, lines, key.colour, key.weight, halo=True)
    overlay.add_scale_bar(picture, width, measured.image.pixel_size_um)
    return overlay.framed(picture, said, keys)
