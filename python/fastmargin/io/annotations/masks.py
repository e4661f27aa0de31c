"""Mask images, kept as runs of equal values: memory follows the outlines' length, not the area."""

import math
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastmargin.errors import InputError
from fastmargin.io.annotations.base import Floats, Outlines
from fastmargin.io.annotations.mask_files import COLOUR, open_mask
from fastmargin.io.spellings import Spellings

MAX_RUNS = 50_000_000
_SET = (1, 255, 65535)  # what a binary mask holds beside 0
_MOST_LISTED = 6
_ROWS_AT_ONCE = 2**20


def mask_outlines(
    path: Path, known: Spellings, size: tuple[int, int], default: str | None
) -> Outlines:
    with open_mask(path) as (shape, bands):
        _check_shape(shape, size)
        edges, values = _runs(bands)
    regions = {
        label: _Runs(edges, np.isin(values, members), shape, size)
        for label, members in _classes(np.unique(values).tolist(), known, default).items()
    }
    return Outlines({**dict.fromkeys(known.classes), **regions}, None)


def _check_shape(shape: tuple[int, int], size: tuple[int, int]) -> None:
    """One scale must give both sides of the smaller from those of the larger, to a pixel."""
    sides = list(zip(*sorted([shape, size], key=math.prod), strict=True))
    lowest = max((small - 1) / large for small, large in sides)
    if lowest >= min((small + 1) / large for small, large in sides):
        raise InputError(
            f"the mask is {shape[1]} × {shape[0]} pixels, which is not the shape of the image's "
            f"{size[1]} × {size[0]} at any scale; is it cropped, turned, or of another image?"
        )


def _runs(bands: Iterable[NDArray[Any]]) -> tuple[Floats, NDArray[Any]]:
    """Where each run starts, counting along the rows, and the last ends; and their values."""
    starts, values = [], []
    pixels = runs = 0
    for band in bands:
        flat = band.ravel()
        firsts = np.append(0, np.flatnonzero(flat[1:] != flat[:-1]) + 1)
        starts.append(firsts + float(pixels))
        values.append(flat[firsts])
        pixels, runs = pixels + flat.size, runs + len(firsts)
        if runs > MAX_RUNS:
            raise InputError(f"the value changes over {MAX_RUNS:,} times, so this is no mask")
    return np.concatenate([*starts, [pixels]]), np.concatenate(values)


def _classes(values: list[float], known: Spellings, default: str | None) -> dict[str, list[float]]:
    drawn = [value for value in values if value != 0]
    is_binary = len(drawn) == 1 and drawn[0] in _SET
    classes: dict[str, list[float]] = {}
    unknown = []
    for value in drawn:
        is_colour = COLOUR <= value < 2 * COLOUR
        name = f"#{int(value) - COLOUR:06x}" if is_colour else f"{value:g}"
        if label := known.get(name) or (default if is_binary else None):
            classes.setdefault(label, []).append(value)
        else:
            unknown.append(name)
    if unknown:
        more = " and more" if len(unknown) > _MOST_LISTED else ""
        binary = ", or else be black and white with no grey" if default else ""
        raise InputError(
            f"the mask holds {', '.join(unknown[:_MOST_LISTED])}{more}; beside 0 for no class, it "
            f"must hold only {known.listed}{binary}"
        )
    return classes


class _Runs:
    def __init__(
        self,
        edges: Floats,
        is_member: NDArray[np.bool_],
        shape: tuple[int, int],
        size: tuple[int, int],
    ) -> None:
        self._edges, self._shape = edges, shape
        self._pixels_before = np.append(0.0, np.cumsum(np.diff(edges) * is_member))
        self._scale = np.divide(shape, size)

    def areas(self, boxes: Floats) -> Floats:
        start = np.clip(boxes[:, :2] * self._scale, 0, self._shape)
        end = np.clip((boxes[:, :2] + boxes[:, 2:]) * self._scale, 0, self._shape)
        step = max(1, int(_ROWS_AT_ONCE / ((end - start)[:, 0].max(initial=0) + 2)))
        areas = np.empty(len(boxes))
        for first in range(0, len(boxes), step):
            some = slice(first, first + step)
            areas[some] = self._mask_pixels(*start[some].T, *end[some].T)
        return np.asarray(areas / self._scale.prod())

    def _mask_pixels(self, top: Floats, left: Floats, bottom: Floats, right: Floats) -> Floats:
        counts = (np.ceil(bottom) - np.floor(top)).astype(np.intp)
        box = np.repeat(np.arange(len(top)), counts)
        row = np.arange(len(box)) + (np.floor(top) - np.cumsum(counts) + counts)[box]
        share = np.minimum(row + 1, bottom[box]) - np.maximum(row, top[box])
        before, after = (
            np.interp(row * self._shape[1] + x[box], self._edges, self._pixels_before)
            for x in (left, right)
        )
        return np.bincount(box, share * (after - before), len(top)).astype(np.float64)
