"""Confocal images from pixels to verdicts, and from a file to its report.

The images are synthetic. The peer is the same method, step by step, from the usual libraries.
"""

import subprocess
import sys
from pathlib import Path

import cv2
import numpy as np
import pytest
from scipy import ndimage, signal
from scipy.spatial import KDTree
from skimage import measure

import fastmargin as fm
from fastmargin.confocal.synthetic import KINDS, PIXEL_SIZE_UM, write_image

# The child reads its own high-water mark: getrusage would give it the parent's, if that is higher.
COMMAND = """
import sys
from fastmargin.cli import program
try:
    program()
finally:
    print(next(line for line in open("/proc/self/status") if line.startswith("VmHWM")))
"""


@pytest.fixture(scope="module")
def images():
    sites = [fm.confocal.synthetic_site(kind, seed) for seed in range(3) for kind in KINDS]
    mosaic = np.block([[sites[(7 * row + col) % 15] for col in range(16)] for row in range(16)])
    return {"field": fm.confocal.synthetic_site("cribriform"), "mosaic": mosaic}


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


@pytest.mark.benchmark(group="confocal: one field")
def test_confocal_peer(benchmark, images):
    assert benchmark.pedantic(plain, (images["field"],), rounds=10, warmup_rounds=1)[1] > 1


@pytest.mark.parametrize(("size", "rounds"), [("field", 30), ("mosaic", 2)])
def test_confocal_function(benchmark, images, size, rounds):
    benchmark.group = "confocal: one field" if size == "field" else "confocal: 16,000² mosaic"

    def label():
        return fm.confocal.classify(images[size], pixel_size_um=PIXEL_SIZE_UM).label

    assert benchmark.pedantic(label, rounds=rounds, warmup_rounds=size == "field") == "malignant"


@pytest.mark.skipif(not Path("/proc/self/status").exists(), reason="reads peak memory from /proc")
@pytest.mark.parametrize("size", ["field", "mosaic"])
def test_confocal_command(benchmark, images, size, tmp_path, note):
    """A new process each time, from an uncompressed TIFF to every file of the report."""
    benchmark.group = "confocal: one field" if size == "field" else "confocal: 16,000² mosaic"
    write_image(path := tmp_path / f"{size}.tif", images[size])
    words = ["confocal", "classify", path, "-o", tmp_path, "--overwrite"]
    options = {"check": True, "capture_output": True, "text": True}
    command = [sys.executable, "-c", COMMAND, *words]
    done = benchmark.pedantic(subprocess.run, (command,), options, rounds=2)
    assert "MALIGNANT" in done.stdout
    note(f"peak memory {int(done.stdout.split()[-2]) * 1024 / 1e6:,.0f} MB")
    path.unlink()
