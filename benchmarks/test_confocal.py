"""Confocal images from pixels to verdicts, and from a file to its report.

The images are synthetic. The peer is the same method, step by step, from the usual libraries.
"""

import cv2
import numpy as np
import pytest
from scipy import ndimage, signal
from scipy.spatial import KDTree
from skimage import measure

import fastmargin as fm
from benchmarks.sisters import time_command
from fastmargin.confocal.synthetic import KINDS, PIXEL_SIZE_UM, write_image

SIDES = (1, 5, 16)  # in fields of 1,000 px


@pytest.fixture(scope="module")
def images():
    sites = [fm.confocal.synthetic_site(kind, seed) for seed in range(3) for kind in KINDS]
    mosaic = np.block([[sites[(7 * row + col) % 15] for col in range(16)] for row in range(16)])
    return {1: fm.confocal.synthetic_site("cribriform"), 5: mosaic[:5000, :5000], 16: mosaic}


def plain(gray):
    """StdIND and the most lumens in a duct: two of our 33 parameters, and none of our checks."""
    finder = cv2.MSER_create(6, 35, 500, 2.5, 0.5)
    finder.setPass2Only(True)
    mask = np.zeros(gray.shape, bool)
    for points in finder.detectRegions(gray)[0]:
        mask[points[:, 1], points[:, 0]] = True
    centres = [nucleus.centroid for nucleus in measure.regionprops(measure.label(mask))]
    spread = KDTree(centres).query(centres, k=2)[0][:, 1].std(ddof=1) * PIXEL_SIZE_UM
    smooth = signal.wiener(gray.astype(float), 3).round().astype(np.uint8)
    walls = measure.label(cv2.createCLAHE(3.55, (8, 8)).apply(smooth) > 115)
    lumens = [0]
    for duct in measure.regionprops(walls):
        if duct.area >= 500:
            holes = ndimage.label(duct.image_filled & ~duct.image)[0]
            lumens.append(int((np.bincount(holes.ravel())[1:] >= 142).sum()))
    return spread, max(lumens)


@pytest.mark.benchmark(group="confocal: 1 × 1 fields")
def test_confocal_peer(benchmark, images):
    assert benchmark.pedantic(plain, (images[1],), rounds=10, warmup_rounds=1)[1] > 1


@pytest.mark.parametrize("side", SIDES)
def test_confocal_function(benchmark, images, side):
    benchmark.group = f"confocal: {side} × {side} fields"

    def label():
        return fm.confocal.classify(images[side], pixel_size_um=PIXEL_SIZE_UM).label

    assert benchmark.pedantic(label, rounds=1 + 30 // side**2) == "malignant"


@pytest.mark.parametrize("side", SIDES)
def test_confocal_command(benchmark, images, side, tmp_path, note):
    """From an uncompressed TIFF to every file of the report."""
    benchmark.group = f"confocal: {side} × {side} fields"
    write_image(path := tmp_path / "image.tif", images[side])
    assert "MALIGNANT" in time_command(
        benchmark, note, "confocal", "classify", path, "-o", tmp_path
    )
    path.unlink()
