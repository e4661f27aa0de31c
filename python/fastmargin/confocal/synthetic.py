"""Drawn sites that stand in for confocal images. They support no claim about real tissue."""

import csv
import io
import math
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from scipy.spatial import KDTree

from fastmargin.confocal._imaging import cv2
from fastmargin.errors import InputError
from fastmargin.io.atomic import atomic_write, make_folder

PIXEL_SIZE_UM = 0.75
KINDS = {
    "fibrous": "benign",
    "duct": "benign",
    "adipose": "benign",
    "invasive": "malignant",
    "cribriform": "malignant",
}
_SIDE = 1000
_STROMA, _WALL, _EMPTY = 45, 135, 14  # grey levels
_NUCLEUS = (185, 235)

Canvas = NDArray[np.uint8]


def synthetic_site(kind: str, seed: int = 0) -> Canvas:
    """1,000 × 1,000 px of 0.75 µm: fibrous, duct, adipose, invasive or cribriform."""
    if kind not in KINDS:
        raise InputError(f"the kind must be one of {', '.join(KINDS)}, not {kind!r}")
    random = np.random.default_rng([seed, list(KINDS).index(kind)])
    fibres = cv2.resize(random.normal(_STROMA, 5, (90, 25)), (_SIDE, _SIDE))
    canvas = fibres.astype(np.uint8)
    if kind == "adipose":
        for x, y in _scatter(random, 300, 125):
            cv2.circle(canvas, (int(x), int(y)), int(random.integers(48, 58)), (_EMPTY,), -1)
    elif kind in ("duct", "cribriform"):
        _draw_duct(canvas, random, cribriform=kind == "cribriform")
    count = random.integers(2500, 4500) if kind == "invasive" else random.integers(150, 380)
    points = _scatter(random, int(count), 18)
    if kind != "invasive":
        points = points[canvas[points[:, 1], points[:, 0]] > _EMPTY]
    for x, y in points.tolist():
        _draw_nucleus(canvas, random, x, y)
    noise = 3 * random.standard_normal(canvas.shape, np.float32)
    return np.asarray(np.clip(cv2.GaussianBlur(canvas, (0, 0), 0.8) + noise, 0, 255), np.uint8)


def synthetic_mosaic(kinds: list[list[str]], seed: int = 0) -> Canvas:
    """Rows of sites, side by side."""
    seeds = iter(range(seed, seed + sum(map(len, kinds))))
    return np.block([[synthetic_site(kind, next(seeds)) for kind in row] for row in kinds])


def write_cohort(folder: Path, patients: int = 8) -> Path:
    """One site of each kind for each patient, and their table, which is returned."""
    make_folder(folder)
    table = io.StringIO()
    writer = csv.writer(table)
    writer.writerow(["file", "label", "patient", "diagnosis", "synthetic"])
    for patient in range(1, patients + 1):
        for kind, label in KINDS.items():
            name = f"synthetic-{patient}-{kind}.tif"
            write_image(folder / name, synthetic_site(kind, patient))
            writer.writerow([name, label, f"synthetic-{patient}", kind, "yes"])
    with atomic_write(path := folder / "synthetic-sites.csv") as file:
        file.write(table.getvalue().encode())
    return path


def write_image(path: Path, pixels: Canvas) -> None:
    import tifffile

    with atomic_write(path) as file:
        per_cm = 1e4 / PIXEL_SIZE_UM
        tifffile.imwrite(file, pixels, resolution=(per_cm, per_cm), resolutionunit="CENTIMETER")


def _scatter(random: np.random.Generator, count: int, apart: float) -> NDArray[np.int64]:
    """Up to `count` points, no two of them within `apart`."""
    points = random.integers(0, _SIDE, (count, 2))
    kept = np.ones(count, bool)
    for first, second in sorted(KDTree(points).query_pairs(apart)):
        kept[second] &= not kept[first]
    return points[kept]


def _draw_nucleus(canvas: Canvas, random: np.random.Generator, x: float, y: float) -> None:
    major = random.uniform(10, 14)
    box = ((x, y), (major, major * random.uniform(0.7, 0.95)), random.uniform(0, 180))
    cv2.ellipse(canvas, box, (random.uniform(*_NUCLEUS),), -1)


def _draw_duct(canvas: Canvas, random: np.random.Generator, *, cribriform: bool) -> None:
    x, y = random.integers(350, 650, 2).tolist()
    radius = int(random.integers(150, 200) if cribriform else random.integers(70, 110))
    cv2.circle(canvas, (x, y), radius, (_WALL,), -1)
    for angle in np.arange(0, math.tau - 0.1, (45 if cribriform else 24) / radius):
        reach = radius - 14
        _draw_nucleus(canvas, random, x + reach * math.cos(angle), y + reach * math.sin(angle))
    if not cribriform:
        cv2.circle(canvas, (x, y), radius - 28, (_EMPTY,), -1)
        return
    for angle in np.linspace(0, math.tau, random.integers(3, 7), endpoint=False):
        centre = (int(x + radius / 2 * math.cos(angle)), int(y + radius / 2 * math.sin(angle)))
        cv2.circle(canvas, centre, int(radius * random.uniform(0.15, 0.2)), (_EMPTY,), -1)
