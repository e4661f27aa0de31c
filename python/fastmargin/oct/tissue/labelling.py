"""A sub-image's label: the class that takes up the most of it."""

import os
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastmargin.io.annotations import Outlines, read_outlines
from fastmargin.oct.tissue.settings import CLASSES
from fastmargin.oct.tissue.sub_images import Grid

BACKGROUND, UNLABELLED = len(CLASSES), len(CLASSES) + 1
LABELS = (*CLASSES, "background", "unlabelled")

# A bare "benign" or "normal" is refused: it could be either of the first two. Numbers are a mask's
# values; 1 is malignant, so that a plain mask of a tumour never reads as anything else.
_NAMES = {
    "adipose": ("adipose", "adipose tissue", "fat", "3"),
    "benign_dense": ("benign dense", "benign dense tissue", "dense", "stroma", "2"),
    "malignant": ("malignant", "malignant tissue", "tumor", "tumour", "1"),
    "background": ("background",),
    "unlabelled": ("ignore", "ignore*"),
}
_SUBTYPES = ("idc", "dcis", "ilc", "lcis")
SPELLINGS = {name: label for label, names in _NAMES.items() for name in names}
SPELLINGS |= dict.fromkeys(_SUBTYPES, "malignant")

# Where outlines overlap, as a tumour's does that of the tissue round it, the first here wins.
_PRIORITY = ("unlabelled", "malignant", "background", "benign_dense", "adipose")
_PARTS = 8  # a side; overlaps and the edge of the tissue are resolved to one part


def open_outlines(path: str | os.PathLike[str], grid: Grid) -> Outlines:
    return read_outlines(path, SPELLINGS, grid.shape)


def largest_class(outlines: Outlines, grid: Grid, is_tissue: NDArray[np.bool_]) -> NDArray[Any]:
    """For each square, an index into LABELS. A tie goes to the graver class."""
    parts = _parts(grid)
    area = parts[..., 2] * parts[..., 3]
    inside = grid.sample(is_tissue, _PARTS).reshape(area.shape)
    cover = outlines.cover(parts[inside])

    shares = np.zeros((len(LABELS), *area.shape))
    shares[BACKGROUND] = ~inside
    left = np.ones(inside.sum())
    for label in _PRIORITY:
        taken = np.minimum(cover[label], left)
        shares[LABELS.index(label), inside] += taken
        left -= taken
    shares[UNLABELLED, inside] += left

    order = np.array([LABELS.index(label) for label in (*_PRIORITY[1:], _PRIORITY[0])])
    return np.asarray(order[(shares * area).sum(2)[order].round(6).argmax(0)])


def _parts(grid: Grid) -> NDArray[np.int64]:
    """Squares × parts × (y, x, height, width)."""
    ys, xs = (np.arange(_PARTS + 1) * side // _PARTS for side in grid.side)
    within = [
        (y, x, height, width)
        for y, height in zip(ys, np.diff(ys), strict=False)
        for x, width in zip(xs, np.diff(xs), strict=False)
    ]
    return np.asarray(grid.boxes[:, None] * (1, 1, 0, 0) + within, np.int64)
