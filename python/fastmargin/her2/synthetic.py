"""Drawings in the colours of H&E. They exercise the pipeline, and say nothing about HER2."""

import os
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw

from fastmargin.her2.settings import SCORES
from fastmargin.her2.tiles import Rgb
from fastmargin.io.atomic import atomic_write, make_folder

TILE_PX, PIXEL_UM = 256, 1.84  # what a tile of BCI covers
_GLASS, _EOSIN, _HAEMATOXYLIN = (246, 245, 246), (226, 164, 200), (88, 52, 136)
_NUCLEI, _RADII_PX = (14, 36, 64, 96), (3.5, 4.5, 6.0, 7.5)  # of each score
SLIDE = (
    "........",
    "..0011..",
    ".001123.",
    ".012333.",
    "..23333.",
    "...333..",
)


def synthetic_tile(score: int, seed: int) -> Rgb:
    """The higher the score, from 0 to 3, the more and the larger its nuclei."""
    rng = np.random.default_rng([score, seed])
    picture = Image.new("RGB", (TILE_PX, TILE_PX), _EOSIN)
    draw = ImageDraw.Draw(picture)
    for centre in rng.uniform(0, TILE_PX, (_NUCLEI[score], 2)):
        reach = _RADII_PX[score] * rng.uniform(0.8, 1.2, 2)
        draw.ellipse([*(centre - reach), *(centre + reach)], _HAEMATOXYLIN)
    grain = rng.normal(0, 5, (TILE_PX, TILE_PX, 1)) + rng.normal(0, 3, 3)
    return np.asarray((np.asarray(picture) + grain).clip(0, 255), np.uint8)


def synthetic_slide(rows: tuple[str, ...] = SLIDE, seed: int = 10_000) -> Rgb:
    """A tile for each character: a score from 0 to 3, or a full stop for glass."""
    glass = np.full((TILE_PX, TILE_PX, 3), _GLASS, np.uint8)
    seeds = iter(range(seed, seed + sum(map(len, rows))))
    drawn = [[glass if c == "." else synthetic_tile(int(c), next(seeds)) for c in r] for r in rows]
    return np.vstack([np.hstack(row) for row in drawn])


def write_image(path: Path, pixels: Rgb) -> None:
    """A PNG that states its pixel size."""
    with atomic_write(path) as file:
        Image.fromarray(pixels).save(file, "PNG", dpi=(25_400 / PIXEL_UM,) * 2, compress_level=1)


def write_cohort(folder: str | os.PathLike[str], patients: int, images_each: int) -> Path:
    """So many patients of each score, and their table."""
    make_folder(Path(folder, "synthetic-images"))
    lines = ["file,label,patient,synthetic"]
    for score, patient, image in np.ndindex(len(SCORES), patients, images_each):
        name = f"synthetic-images/synthetic-{score}-{patient}-{image}.png"
        write_image(Path(folder, name), synthetic_tile(score, patient * images_each + image))
        lines.append(f"{name},{SCORES[score]},synthetic-{score}-{patient},1")
    table = Path(folder, "synthetic-labels.csv")
    with atomic_write(table) as file:
        file.write("\n".join([*lines, ""]).encode())
    return table
