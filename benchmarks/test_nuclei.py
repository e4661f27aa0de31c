"""Nuclei against the stardist package, with the same weights, on a tile of 1,000 × 1,000 pixels.

By default the weights are seeded and the tile is synthetic. The package's time grows with the
candidates, so the threshold is set to give as many as tissue does. For real ones, name a model in
FASTMARGIN_NUCLEI_MODEL and an image in FASTMARGIN_NUCLEI_IMAGE. The package runs in the interpreter
that FASTMARGIN_STARDIST_PYTHON names; passing it the arrays takes a few milliseconds of its time.
"""

import dataclasses
import os

import numpy as np
import pytest
import tifffile
from PIL import Image

from benchmarks.sisters import time_command
from fastmargin.her2.nuclei import NucleusDetector, NucleusModel
from fastmargin.ops.suppression import KEPT, suppress_polygons
from tests.her2.nuclei.made import discs, seeded_model
from tests.her2.nuclei.oracle import stardist_package

CANDIDATE_SHARE = 0.036  # of the grid, as in a MoNuSeg tile of breast


@pytest.fixture(scope="module")
def image():
    path = os.environ.get("FASTMARGIN_NUCLEI_IMAGE")
    return (
        np.array(Image.open(path).convert("RGB"))
        if path
        else np.tile(discs(250, 250)[0], (4, 4, 1))
    )


@pytest.fixture(scope="module")
def model(image):
    if path := os.environ.get("FASTMARGIN_NUCLEI_MODEL"):
        return NucleusModel.load(path)
    with NucleusDetector(seeded_model(), precision="fp32") as detector:
        threshold = np.quantile(detector.maps(image)[0], 1 - CANDIDATE_SHARE)
    return dataclasses.replace(seeded_model(), probability=float(threshold))


@pytest.fixture(scope="module")
def package(model, tmp_path_factory):
    with stardist_package(model, tmp_path_factory.mktemp("stardist")) as ask:
        yield ask


@pytest.fixture(scope="module", params=["tile", "noise"])
def polygons(request, model, image):
    """The tile's candidates, or one of random rays at every point of 256 × 256 pixels."""
    if request.param == "noise":
        rng = np.random.default_rng(0)
        origins = rng.permutation(np.mgrid[:256:2, :256:2].reshape(2, -1).T)
        rays = rng.uniform(5, 15, (len(origins), 32))
    else:
        with NucleusDetector(model, overlap=1, precision="fp32") as detector:
            found = detector.detect(image)
        origins, rays = found.origins - 0.5, found.rays
    return request.param, {"origins": np.float32(origins), "rays": np.float32(rays), "overlap": 0.3}


@pytest.mark.benchmark(group="nuclei: a tile")
@pytest.mark.parametrize("precision", ["auto", "fp32"])
def test_detect(benchmark, note, model, image, precision):
    with NucleusDetector(model, precision=precision) as detector:
        nuclei = benchmark.pedantic(detector.detect, [image], rounds=9, warmup_rounds=2)
    note(f"{len(nuclei)} nuclei, {nuclei.provenance.precision}")


@pytest.mark.benchmark(group="nuclei: a tile")
def test_detect_with_stardist(benchmark, note, package, image):
    found = benchmark.pedantic(package, ["nuclei"], {"image": image}, rounds=9, warmup_rounds=2)
    note(f"{len(found['points'])} nuclei")


def test_suppress(benchmark, note, polygons):
    benchmark.group = f"nuclei: suppression, {polygons[0]}"
    fates = benchmark.pedantic(suppress_polygons, kwargs=polygons[1], rounds=3)
    note(f"kept {np.sum(fates == KEPT)} of {len(fates)}")


def test_suppress_with_stardist(benchmark, note, package, polygons):
    benchmark.group = f"nuclei: suppression, {polygons[0]}"
    kept = benchmark.pedantic(package, ["suppress"], polygons[1], rounds=3)["kept"]
    differing = np.sum(kept != (suppress_polygons(**polygons[1]) == KEPT))
    note(f"kept {kept.sum()}; {differing} fates differ from ours")


@pytest.mark.benchmark(group="nuclei: from a tiled TIFF")
@pytest.mark.parametrize("way", ["function", "command"])
@pytest.mark.parametrize("tiles", [1, 10])
def test_slide(benchmark, note, tmp_path, model, image, tiles, way):
    across = min(tiles, 5)
    pixels = np.tile(image, (tiles // across, across, 1))
    tifffile.imwrite(path := tmp_path / "slide.tif", pixels, tile=(256, 256))
    if way == "function":
        with NucleusDetector(model) as detector:
            note(f"{len(benchmark.pedantic(detector.detect, [path])):,} nuclei")
    else:
        model.save(saved := tmp_path / "model.fmm")
        words = path, "-m", saved, "-o", tmp_path
        assert "Report" in time_command(benchmark, note, "her2", "nuclei", "detect", *words)
    path.unlink()
