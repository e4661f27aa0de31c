import dataclasses

import numpy as np
import pytest
import shapely
import tifffile
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from fastmargin.errors import ComputeError, InputError
from fastmargin.her2.nuclei import NucleusDetector, detect_nuclei, detector, scale
from fastmargin.her2.nuclei.levels import survey
from fastmargin.io.slides import open_slide
from tests.her2.nuclei.made import RADIUS, dark_disc_model, discs, seeded_model

EXACT = {"device": "cpu", "precision": "fp32"}


def test_each_disc_is_found_once_and_measured_in_micrometres(disc_detector):
    image, _, centres = discs(150, 203)
    nuclei = disc_detector.detect(image, pixel_size_um=0.5)
    apart = np.hypot(nuclei.x - centres[:, :1], nuclei.y - centres[:, 1:])
    assert len(nuclei) == len(centres)
    assert apart.min(1).max() < 0.1
    summary = nuclei.summary()
    assert summary["quartiles"]["diameter_um"][1] == pytest.approx(RADIUS + 0.5, rel=0.01)
    assert summary["density_per_mm2"] == pytest.approx(len(centres) / (150 * 203 * 0.25e-6))


@pytest.mark.parametrize(
    "architecture", [{}, {"grid": 1, "depth": 2}, {"grid": 4, "depth": 1, "convs": 3}]
)
def test_tiles_give_the_output_of_one_pass(architecture):
    model = seeded_model(base=8, features=8, **architecture)
    image = np.random.default_rng(0).integers(0, 256, (281, 347, 3), np.uint8)
    with NucleusDetector(model, tile_px=64, threads=2, **EXACT) as tiled:
        probability, rays = tiled.maps(image)
    low, high = np.percentile(image, (1, 99.8))
    padding = [(0, -side % model.architecture.stride) for side in image.shape[:2]]
    whole = np.pad((image - low) / (high - low), [*padding, (0, 0)], "reflect")
    with torch.no_grad():
        output = model.network()(torch.tensor(whole).float().permute(2, 0, 1)[None])[0]
    output = output[:, : probability.shape[0], : probability.shape[1]]
    np.testing.assert_allclose(probability, output[0].sigmoid(), atol=2e-5)
    np.testing.assert_allclose(rays, output[1:].permute(1, 2, 0).clamp(1e-3), atol=2e-4)


def test_a_streamed_file_in_small_tiles_gives_the_nuclei_of_the_array(
    disc_detector, tmp_path, monkeypatch
):
    image, *_ = discs(900, 130)
    image[600:] = image[600:] * 0.9  # so that a tile's own percentiles would differ
    expected = disc_detector.detect(image)
    tifffile.imwrite(tmp_path / "slide.tif", image, tile=(64, 64))
    monkeypatch.setattr(detector, "_HELD_PIXELS", 0)
    found = detect_nuclei(tmp_path / "slide.tif", dark_disc_model(), tile_px=64, threads=2, **EXACT)
    assert sorted(found.origins.tolist()) == sorted(expected.origins.tolist())
    np.testing.assert_allclose(found.probability, expected.probability, atol=1e-5)


def test_depth_and_channel_order_change_nothing(disc_detector):
    image, *_ = discs(96, 96)
    expected = disc_detector.detect(image).probability
    for same in (image * np.uint16(16), open_slide(image[..., ::-1], channel_order="bgr")):
        np.testing.assert_allclose(disc_detector.detect(same).probability, expected, atol=1e-5)


def test_a_bgr_array_is_read_as_such():
    image, model = discs(64, 64)[0], seeded_model(base=8, features=8)
    with NucleusDetector(model, **EXACT) as made:
        found = made.detect(image[..., ::-1], channel_order="bgr")
        assert found.probability.tolist() == made.detect(image).probability.tolist() != []


def test_the_noise_of_blank_glass_is_not_stretched_into_nuclei(disc_detector):
    blotches = np.random.default_rng(0).integers(240, 246, (8, 8, 3), np.uint8)
    nuclei = disc_detector.detect(blotches.repeat(16, 0).repeat(16, 1))
    assert nuclei.summary()["count"] == 0
    assert nuclei.summary()["quartiles"]["area_px2"] is None


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.integers(0, 2**32 - 1), st.sampled_from([np.uint8, np.uint16]), st.integers(1, 7))
def test_levels_are_the_percentiles_of_all_bands_together(seed, dtype, bands):
    image = np.random.default_rng(seed).integers(0, np.iinfo(dtype).max, (13, 63, 3), dtype)
    assert survey(np.array_split(image, bands)).levels == pytest.approx(
        np.percentile(image, (1, 99.8))
    )


@pytest.mark.parametrize("around", [0, 238])
def test_the_levels_of_tissue_do_not_depend_on_the_glass_or_black_around_it(around):
    image, *_ = discs(128, 128)
    slide = np.pad(image, [(640, 640), (640, 640), (0, 0)], constant_values=around)
    assert survey([slide]).levels == pytest.approx(survey([image]).levels, abs=2)


@pytest.mark.parametrize("channels", [(0, 0, 0), (1, 1, 1), (1.2, 0.9, 0.6), (0, 0.2, 1.2)])
def test_black_gray_brown_and_blue_images_get_no_count_unless_asked(disc_detector, channels):
    image = (discs(96, 96)[0][..., 1:2] * np.array(channels)).astype(np.uint8)
    with pytest.raises(InputError, match="colours of H&E"):
        disc_detector.detect(image)
    assert detect_nuclei(image, dark_disc_model(), min_stained=0, **EXACT).width == 96


@pytest.mark.parametrize("factor", [0.5, 2])
def test_another_magnification_gives_the_same_nuclei_in_its_own_pixels(factor):
    image, _, centres = discs(150, 206)
    other = np.array(Image.fromarray(image).resize((int(206 * factor), int(150 * factor))))
    model = dataclasses.replace(dark_disc_model(), pixel_size_um=0.25)
    nuclei = detect_nuclei(other, model, pixel_size_um=0.25 / factor, **EXACT)
    apart = np.hypot(nuclei.x / factor - centres[:, :1], nuclei.y / factor - centres[:, 1:])
    assert len(nuclei) == len(centres)
    assert apart.min(1).max() < 0.1
    assert nuclei.measurements()["diameter_um"] == pytest.approx((RADIUS + 0.5) / 2, rel=0.01)


@pytest.mark.parametrize("zoom", [0.25, 0.7, 1.84, 4])
def test_resampling_in_bands_is_pillows(zoom):
    image = np.random.default_rng(0).integers(0, 256, (300, 100, 3), np.uint8)
    found = np.vstack([*scale.zoomed(iter(np.array_split(image, 7)), (300, 100), zoom)])
    expected = Image.fromarray(image).resize(found.shape[1::-1], Image.Resampling.BILINEAR)
    assert np.abs(found - np.array(expected, int))[1:-1, 1:-1].max() <= 1


def test_a_scale_that_may_not_suit_the_model_is_refused(disc_detector):
    image, *_ = discs(64, 64)
    with pytest.raises(InputError, match="--model-pixel-um"):
        disc_detector.detect(image, pixel_size_um=1)
    with pytest.raises(InputError, match="too coarse"):
        detect_nuclei(image, dark_disc_model(), pixel_size_um=2, model_pixel_um=0.25, **EXACT)


def test_sizes_and_shapes_are_those_of_the_outline(disc_detector):
    angles = np.arange(128) * np.pi / 64
    ellipse = 200 / np.hypot(10 * np.cos(angles - 0.5), 20 * np.sin(angles - 0.5))
    rays = np.stack([ellipse, np.random.default_rng(0).uniform(5, 9, 128) + 4 * np.cos(angles)])
    nuclei = dataclasses.replace(
        disc_detector.detect(discs(96, 96)[0]).select(slice(2)),
        origins=np.array([(40, 50), (90, 20)], np.float32),
        rays=rays.astype(np.float32),
    )
    found, polygons = nuclei.measurements(), shapely.polygons(nuclei.outlines)
    assert found["major_axis_px"][0] == pytest.approx(40, rel=2e-3)
    assert found["minor_axis_px"][0] == pytest.approx(20, rel=2e-3)
    assert found["eccentricity"][0] == pytest.approx(0.75**0.5, rel=2e-3)
    assert found["area_px2"] == pytest.approx(shapely.area(polygons))
    assert found["perimeter_px"] == pytest.approx(shapely.length(polygons))
    assert found["x_px"] == pytest.approx(shapely.get_x(shapely.centroid(polygons)))
    assert found["solidity"][1] < 0.9 < found["solidity"][0]
    assert found["at_edge"].tolist() == [False, True]
    assert nuclei.summary()["quartiles"]["area_px2"] == [found["area_px2"][0]] * 3
    assert np.sum(nuclei.label_image() == 1) == pytest.approx(found["area_px2"][0], rel=0.02)


def test_a_small_mask_is_stretched_over_the_image(disc_detector):
    nuclei = disc_detector.detect(discs(120, 180)[0])
    inside = nuclei.inside([[False, True], [False, False]])
    assert inside.tolist() == ((nuclei.x >= 90) & (nuclei.y < 60)).tolist()
    assert len(nuclei.select(inside)) == 6
    with pytest.raises(InputError, match="boolean"):
        nuclei.inside(np.ones((2, 2)))


def test_an_output_that_is_not_finite_is_an_error_and_not_an_empty_result(monkeypatch):
    monkeypatch.setattr(detector, "survey", lambda _: ((np.nan, 1), 1))
    with pytest.raises(ComputeError, match="not finite"):
        detect_nuclei(discs(64, 64)[0], dark_disc_model(), engine="torch", **EXACT)


def test_bad_images_and_settings_are_refused(disc_detector):
    with pytest.raises(InputError, match="at least 16"):
        disc_detector.detect(np.zeros((8, 64, 3), np.uint8))
    with pytest.raises(InputError, match="uint8"):
        disc_detector.detect(np.zeros((64, 64, 3), np.float32))
    with pytest.raises(InputError, match="probability must be"):
        NucleusDetector(dark_disc_model(), probability=70)
