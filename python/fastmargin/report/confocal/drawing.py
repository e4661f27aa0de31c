"""Nuclei and ducts drawn over their image, and the geometry of box plots."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import shapely
from numpy.typing import NDArray
from PIL import Image

from fastmargin.confocal._imaging import cv2
from fastmargin.confocal.image import Gray
from fastmargin.confocal.measurement import Measurement
from fastmargin.confocal.parameters import Floats, quartiles

NUCLEUS, DUCT, LUMEN, DOUBT = (40, 220, 90), (255, 80, 220), (70, 200, 255), (255, 200, 0)
_OPACITY = 0.55
_MOST_OUTLIERS = 200  # closer ones would be drawn on top of each other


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


def overlay(measured: Measurement, side_px: int, site: int | None = None) -> Image.Image:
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


@dataclass(frozen=True)
class Box:
    """Places are percentages of the axis."""

    label: str
    count: int
    places: list[float]  # whisker, three quartiles, whisker
    outliers: list[float]


@dataclass(frozen=True)
class BoxPlot:
    title: str
    boxes: list[Box]
    ticks: list[tuple[float, str]]


def box_plot(title: str, groups: Mapping[str, Floats]) -> BoxPlot:
    """Whiskers reach the last value within 1.5 interquartile ranges. The axis starts at 0."""
    known = {label: values[np.isfinite(values)] for label, values in groups.items()}
    known = {label: values for label, values in known.items() if len(values)}
    largest = max((float(values.max()) for values in known.values()), default=0) or 1
    decade = 10 ** np.floor(np.log10(largest / 5))
    step = next(k * decade for k in (1, 2, 5, 10) if largest <= 5 * k * decade)
    ticks = step * np.arange(np.ceil(largest / step) + 1)
    boxes = [_box(label, 100 * values / ticks[-1]) for label, values in known.items()]
    return BoxPlot(title, boxes, [(100 * tick / ticks[-1], f"{tick:,g}") for tick in ticks])


def _box(label: str, places: Floats) -> Box:
    low, median, high = quartiles(places)
    near = np.abs(places - (low + high) / 2) <= 2 * (high - low)
    ends = [places[near].min(), low, median, high, places[near].max()]
    outliers = np.unique(np.round(places[~near] * _MOST_OUTLIERS / 100)) * 100 / _MOST_OUTLIERS
    return Box(label, len(places), np.round(ends, 2).tolist(), outliers.round(2).tolist())
