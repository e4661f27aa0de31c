import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image
from scipy import ndimage
from scipy.spatial.distance import cdist
from skimage.measure import regionprops

import fastmargin as fm
from fastmargin.confocal.parameters import DUCTAL, NUCLEAR, summary
from tests.confocal import drawn


def measure(image, pixel_size_um=0.75, **options):
    return fm.confocal.measure(image, ducts="skip", pixel_size_um=pixel_size_um, **options)


def test_a_site_has_33_parameters(site):
    assert (len(NUCLEAR), len(DUCTAL)) == (14, 19)
    values = fm.confocal.measure(site("duct"), pixel_size_um=0.75).sites[0].values
    assert list(values) == list(fm.confocal.PARAMETERS)
    assert np.isfinite(list(values.values())).all()


@pytest.mark.parametrize("pixel_um", [0.4, 0.75, 1.0])
def test_drawn_nuclei_are_measured_within_2_percent(pixel_um):
    random, side_um = np.random.default_rng(1), 600
    centres = np.mgrid[30:side_um:40, 30:side_um:40].reshape(2, -1).T
    centres = centres[(centres < 580).all(1)] + random.uniform(-10, 10, (196, 2))
    majors = random.uniform(9, 17, len(centres))
    image = drawn.canvas(*[round(side_um / pixel_um)] * 2)
    for (x, y), major in zip(centres / pixel_um, majors / pixel_um, strict=True):
        drawn.ellipse(image, x, y, major, 0.7 * major, random.uniform(0, math.pi))
    nearest = np.sort(cdist(centres, centres))[:, 1]
    expected = {
        "density_per_mm2": len(centres) / 0.36,
        "area_fraction": (math.pi / 4 * 0.7 * majors**2).sum() / side_um**2,
    }
    for stem, lengths in (("ind", nearest), ("diameter", majors)):
        expected[f"{stem}_mean_um"] = lengths.mean()
        expected[f"{stem}_median_um"] = np.median(lengths)
        expected[f"{stem}_std_um"] = lengths.std(ddof=1)
    expected["ind_range_um"] = np.ptp(nearest)
    values = measure(image, pixel_um).sites[0].values
    assert {name: values[name] for name in expected} == pytest.approx(expected, rel=0.02)


def test_the_statistics_of_a_list_worked_by_hand():
    assert summary("x", np.array([1.4, 2.5, 3.2, 6.0, 6.4, 10.5])) == pytest.approx(
        {
            "x_mean_um": 5.0,
            "x_median_um": 4.6,
            "x_mode_um": 3.0,  # 2.5 rounds up, and 3 ties with 6
            "x_iqr_um": 3.9,
            "x_range_um": 9.1,
            "x_std_um": math.sqrt(55.66 / 5),
        }
    )


@settings(max_examples=15)
@given(st.integers(0, 2**32 - 1), st.integers(1, 150), st.integers(1, 150))
def test_nuclei_are_the_connected_components_of_the_mask(seed, height, width):
    waves = ndimage.gaussian_filter(np.random.default_rng(seed).normal(size=(height, width)), 2.5)
    found = measure(np.clip(128 + 500 * waves, 0, 255).astype(np.uint8))
    parts = regionprops(ndimage.label(found.mask, np.ones((3, 3)))[0])
    expected = sorted(
        (p.area, *np.round(p.centroid, 6) + 0.5, math.sqrt(p.axis_major_length**2 + 16 / 12))
        for p in parts
    )
    n = found.nuclei
    ours = sorted(zip(n.area_px, n.y.round(6), n.x.round(6), n.diameter_px, strict=True))
    np.testing.assert_allclose(ours, expected, atol=1e-5)


def test_too_few_nuclei_have_no_statistics():
    image = drawn.canvas()
    for k in range(19):
        drawn.ellipse(image, 20 + 30 * k, 300, 12)
    (few,) = measure(image).sites
    assert few.nuclei == 19
    assert "too_few_nuclei" in few.flaws
    assert math.isnan(few.values["ind_std_um"])
    assert measure(image, min_nuclei=19).sites[0].values["ind_mean_um"] == pytest.approx(22.5)


def test_an_unknown_pixel_size_gives_no_length_in_micrometres(site):
    values = fm.confocal.measure(site("duct")).sites[0].values
    scaled = [name for name in values if name.endswith(("_um", "_um2", "_mm2"))]
    assert np.isnan([values[name] for name in scaled]).all()
    assert values["area_fraction"] > 0


@pytest.mark.parametrize("threads", [1, 3])
def test_no_nucleus_is_lost_or_doubled_at_a_seam(threads):
    image = drawn.canvas(2000, 2000)
    centres = [(1000 + k % 13 - 6.25, 25 + 30 * k) for k in range(30)]
    centres += [(y, x) for x, y in centres] + [(1000, 1000)]
    for x, y in centres:
        drawn.ellipse(image, x, y, 14)
    found = measure(image, threads=threads)
    assert found.grid_shape == (2, 2)
    ours = np.stack([found.nuclei.x, found.nuclei.y], 1)
    assert len(ours) == len(centres)
    assert cdist(centres, ours).min(1).max() < 0.2
    assert found.nuclei.area_px.min() > 0.95 * math.pi * 49
    owners = [2 * (y >= 1000) + (x >= 1000) for x, y in centres]
    assert [site.nuclei for site in found.sites] == np.bincount(owners).tolist()


def test_the_dice_score_against_real_masks_is_as_documented(shared):
    """The masks are DSB 2018's. Their pixel size is unknown, so the areas stay in pixels."""
    folder = shared / "data" / "dsb2018_fluo"
    scores = {500: [], 2000: []}
    for path in sorted((folder / "images").iterdir()):
        truth = np.asarray(Image.open(next((folder / "masks").glob(f"{path.stem}.*")))) > 0
        for max_area, each in scores.items():
            mask = fm.confocal.measure(path, ducts="skip", max_area=max_area).mask
            each.append(2 * (mask & truth).sum() / (mask.sum() + truth.sum()))
    assert len(scores[500]) == 60
    found = [f(each) for each in scores.values() for f in (np.mean, np.median, np.min)]
    assert found == pytest.approx([0.673, 0.833, 0.012, 0.838, 0.861, 0.577], abs=0.001)
