import csv

import numpy as np
import pytest
import tifffile
from PIL import Image

import fastmargin as fm
from fastmargin.oct.phantoms import layers, speckled_volume

VOXEL = (20, 20, 3.5)
SHAPE = (16, 48, 500)
TOP = np.round(150 + 8 * np.sin(np.arange(48) / 8) + np.arange(16)[:, None] / 2).astype(int)


def error_with(above, *, level=1.0, mu=4):
    backscatter = layers(SHAPE, [*above, (TOP, level)])
    volume = speckled_volume(layers(SHAPE, [(TOP, mu)]), backscatter=backscatter, snr_db=35)
    return np.abs(fm.oct.find_surface(volume, voxel_um=VOXEL) - TOP)


@pytest.mark.parametrize(
    "above",
    [
        [],
        [(50, 100), (53, 0), (110, 100), (113, 0)],
        [(TOP.min() - 7, 30), (TOP.min() - 4, 0)],
        [(40, 300), (44, 1e-3)],
        [(0, 3), (15, 0)],
    ],
    ids=["air", "a coverslip", "glass close above", "a hazy layer", "the zero-delay artefact"],
)
def test_the_surface_is_the_tissues_whatever_is_above(above):
    error = error_with(above)
    assert error.mean() < 1
    assert np.mean(error <= 3) > 0.99


def test_dim_tissue_above_bright_tissue_is_not_passed_over():
    backscatter = layers(SHAPE, [(TOP, 0.01), (TOP + 60, 1)])
    volume = speckled_volume(layers(SHAPE, [(TOP, 1)]), backscatter=backscatter, snr_db=35)
    assert np.abs(fm.oct.find_surface(volume, VOXEL) - TOP).mean() < 1


def test_glass_with_nothing_under_it_has_no_surface():
    glass = layers(SHAPE, [(50, 100), (53, 0), (110, 100), (113, 0)])
    volume = speckled_volume(np.zeros(SHAPE), backscatter=glass)
    assert np.mean(fm.oct.find_surface(volume, VOXEL) == -1) > 0.99


def meets_its_authors_tolerance(folder, row, gaps):
    stored = tifffile.imread(folder / row["file"]).astype(np.float32)
    low, high = float(row["clim_low"]), float(row["clim_high"])
    decibels = (stored - 1) * (high - low) / 65534 + low
    decibels[stored == 0] = {"nan": np.nan, "zero": -np.inf, "darkest": low}[gaps]
    across, down = float(row["dx_um"] or 1), float(row["dz_um"] or 1.4)
    found = fm.oct.find_surface(decibels.T[None], (across, across, down), scale="db")[0]

    mask = np.asarray(Image.open(folder / row["mask"]).convert("L")) > 0
    known = mask.any(axis=0)
    found, truth = found[known], (len(mask) - 1 - mask[::-1].argmax(axis=0))[known]
    error = np.abs(found - truth)[found >= 0]
    return np.mean(found < 0) < 0.1 and error.mean() < 10 and np.percentile(error, 90) < 40


@pytest.mark.parametrize("gaps", ["nan", "zero", "darkest"])
def test_real_b_scans_meet_their_authors_tolerance(shared, gaps):
    folder = shared / "data" / "oct_myoct_bscans"
    rows = list(csv.DictReader((folder / "index.csv").read_text().splitlines()))
    missed = [row["file"] for row in rows if not meets_its_authors_tolerance(folder, row, gaps)]
    assert len(rows) == 14
    assert len(missed) <= 0.2 * len(rows), missed
