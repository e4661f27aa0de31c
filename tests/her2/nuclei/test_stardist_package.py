"""Against the stardist package itself, with weights that it has saved."""

import numpy as np
import pytest

from fastmargin.her2.nuclei import NucleusDetector
from fastmargin.ops.suppression import KEPT, suppress_polygons
from tests.her2.nuclei.made import discs, seeded_model
from tests.her2.nuclei.oracle import stardist_package

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def both(tmp_path_factory):
    folder = tmp_path_factory.mktemp("stardist")
    with (
        stardist_package(seeded_model(), folder) as package,
        NucleusDetector(folder / "model", device="cpu", precision="fp32", tile_px=160) as detector,
    ):
        yield package, detector


@pytest.mark.parametrize("size", [(320, 256), (301, 270), (40, 35)])
def test_probabilities_and_nuclei_are_the_packages(both, size):
    package, detector = both
    image, *_ = discs(*size)
    theirs, (probability, rays) = package("maps", image=image), detector.maps(image)
    np.testing.assert_allclose(probability, theirs["probability"], atol=1e-4, rtol=0)
    np.testing.assert_allclose(rays, theirs["rays"], atol=1e-3, rtol=0)

    theirs, ours = package("nuclei", image=image), detector.detect(image)
    assert len(ours) == len(theirs["points"]) > 0
    outlines = dict(zip(map(tuple, ours.origins - 0.5), ours.outlines - 0.5, strict=True))
    for (y, x), outline in zip(theirs["points"], theirs["coord"], strict=True):
        np.testing.assert_allclose(outlines[x, y], outline[::-1].T, atol=1e-3, rtol=0)


def test_suppression_decides_as_the_packages_does(both):
    rng, count = np.random.default_rng(0), 20_000
    first = 100 * np.stack(np.divmod(np.arange(count), 150), 1) + 50
    origins = np.stack([first, first + 2 * rng.integers(-8, 9, first.shape)], 1).reshape(-1, 2)
    phases = rng.uniform(0, 7, (2 * count, 1)) + np.arange(32) * np.pi / 8
    rays = rng.uniform(6, 14, (2 * count, 1)) * (1 + 0.25 * np.sin(phases))
    theirs = both[0]("suppress", origins=origins, rays=rays, overlap=0.3)["kept"]
    assert 0.6 < theirs.mean() < 0.9
    assert np.sum((suppress_polygons(origins, rays, 0.3) == KEPT) != theirs) == 0
