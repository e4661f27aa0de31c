"""Attenuation on synthetic phantoms, through the public functions."""

import json

import numpy as np
import pytest
from scipy.ndimage import gaussian_filter1d

import fastmargin as fm
from fastmargin.oct.phantoms import layers, speckled_volume

VOXEL = (20, 20, 3.5)
SHAPE = (12, 32, 800)
METHODS = ("fixed", "adaptive", "depth-resolved")
SYSTEM = fm.oct.Calibration(600, 500, 1.0, 0.5)


def uniform(mu=3, **options):
    return speckled_volume(layers(SHAPE, [(60, mu)]), **options)


def clean(mu, depth=800):
    decay = np.exp(-2e-3 * mu * 3.5 / 1.38 * np.arange(depth))
    return np.broadcast_to(decay.astype(np.float32), (3, 4, depth))


@pytest.mark.parametrize("snr_db", [28, 45])
@pytest.mark.parametrize("mu", [1, 2, 5, 10])
def test_speckled_phantoms_are_recovered_within_five_percent(mu, snr_db):
    volume = uniform(mu, snr_db=snr_db, calibration=SYSTEM, seed=mu)
    for method in METHODS:
        found = fm.oct.attenuation(volume, voxel_um=VOXEL, method=method, calibration=SYSTEM)
        assert np.isfinite(found[..., 90]).mean() > 0.95
        assert np.nanmedian(found) == pytest.approx(mu, rel=0.05)


def test_without_its_calibration_a_phantom_reads_wrongly_and_the_result_says_so():
    volume = uniform(1, calibration=SYSTEM)
    fit = fm.oct.fit_attenuation(volume, VOXEL)
    assert np.nanmedian(fit.mu_per_mm) > 1.5
    assert not fit.calibrated
    assert fm.oct.fit_attenuation(volume, VOXEL, calibration=SYSTEM).calibrated


def rms_errors(tops, *, backscatter_follows):
    mu = layers(SHAPE, tops)
    volume = speckled_volume(mu, backscatter=mu / 3 if backscatter_follows else None, snr_db=45)
    fixed, adaptive = (fm.oct.attenuation(volume, VOXEL, method=name) for name in METHODS[:2])
    both = np.isfinite(fixed) & np.isfinite(adaptive)
    assert both.sum() > 0.99 * np.isfinite(fixed).sum()
    return [np.sqrt(np.mean((found - mu)[both] ** 2)) for found in (fixed, adaptive)]


@pytest.mark.parametrize(
    "tops",
    [
        [(60, 3), (260, 6)],
        [(40, 8), (140, 2)],
        [(60, 2), (220, 6), (340, 3)],
        [(60, 1), (140, 4), (220, 2), (300, 6), (380, 3)],
        [(top + np.arange(32), mu) for top, mu in ((60, 2), (220, 6), (340, 3))],
    ],
    ids=["two", "dense above", "three", "five", "three, tilted"],
)
def test_on_layers_the_adaptive_fit_has_at_most_a_third_of_the_fixed_fits_error(tops):
    fixed, adaptive = rms_errors(tops, backscatter_follows=True)
    assert adaptive <= fixed / 3


def test_layers_that_differ_only_in_slope_are_told_apart_too():
    fixed, adaptive = rms_errors([(60, 2), (220, 6), (340, 3)], backscatter_follows=False)
    assert adaptive <= fixed / 1.5


def test_speckle_that_is_correlated_in_depth_does_not_split_uniform_tissue():
    field = gaussian_filter1d(np.random.default_rng(0).normal(size=(2, *SHAPE)), 1.2, axis=3)
    speckle = (field**2).sum(axis=0) / (2 * field.var())
    signal = 1e4 * np.pad(clean(2, 740)[0, 0], (60, 0))
    fit = fm.oct.fit_attenuation((signal + 1) * speckle, VOXEL)
    assert np.mean(fit.range_um[..., 300] > 1500) > 0.85


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("mu", [0.5, 10])
def test_a_decay_with_no_noise_and_no_air_is_fitted_to_its_end(mu, method, caplog):
    found = fm.oct.attenuation(clean(mu), VOXEL, method=method)
    np.testing.assert_allclose(found[..., 25:-20], mu, rtol=1e-3)
    assert "no noise floor" in caplog.text


def test_depth_in_tissue_is_depth_in_air_over_the_refractive_index():
    found = fm.oct.attenuation(clean(4), (20, 20, 7.0), refractive_index=1.0)
    assert np.nanmedian(found) == pytest.approx(4 / 2 / 1.38, rel=1e-4)


@pytest.mark.parametrize("method", METHODS)
def test_air_noise_gaps_and_missing_data_are_nan_and_nothing_is_zero(method):
    mu = layers(SHAPE, [(60, 4), (160, 0), (260, 4)])
    mu[:, 24:] = 0
    volume = speckled_volume(mu, snr_db=40)
    volume[5, 5] = np.nan
    found = fm.oct.attenuation(volume, VOXEL, method=method)
    for empty in (np.s_[..., :60], np.s_[..., 162:258], np.s_[..., 700:], np.s_[:, 26:], (5, 5)):
        assert np.isnan(found[empty]).all()
    assert np.isfinite(found[6:, :22, [110, 300]]).all()
    assert not (found == 0).any()


@pytest.mark.parametrize("value", [0, 1, np.nan])
def test_a_blank_volume_has_no_surface_and_no_fit(value):
    fit = fm.oct.fit_attenuation(np.full((3, 20, 300), value, np.float32), VOXEL)
    assert np.isnan(fit.mu_per_mm).all()
    assert (fit.surface == -1).all()


@pytest.mark.parametrize("gain_db", [-90, 0, 70])
@pytest.mark.parametrize(("top", "mu"), [(30, 0.7), (0, 6), (300, 3)])
def test_the_noise_floor_is_found_above_the_tissue_or_below_it(top, mu, gain_db):
    volume = speckled_volume(layers(SHAPE, [(top, mu)])) * 10 ** (gain_db / 10)
    volume[..., -40:] = 0  # padding
    volume[:, :16] = np.nan
    measured = fm.oct.en_face(volume, voxel_um=VOXEL).provenance["noise_db"]
    assert measured == pytest.approx(gain_db, abs=0.3)


def noise_db_of(volume):
    return fm.oct.en_face(volume.astype(np.float32), voxel_um=VOXEL).provenance["noise_db"]


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("top", [3, 30, 45])
def test_a_decay_under_air_of_exactly_zero_has_no_noise_taken_from_it(top, method):
    volume = np.pad(clean(1, 200), [(0, 0), (0, 0), (top, 0)])
    found = fm.oct.attenuation(volume, VOXEL, method=method)
    np.testing.assert_allclose(found[..., top + 25 : -20], 1, rtol=1e-3)


@pytest.mark.parametrize("shape", [(4, 4, 200), (8, 8, 1000), (1, 64, 512)])
def test_speckle_does_not_make_a_slow_decay_look_like_noise(shape):
    for seed in range(10):
        speckle = np.random.default_rng(seed).exponential(size=shape)
        assert noise_db_of(clean(1, shape[2])[0, 0] * speckle) is None


def test_a_dim_layer_over_a_bright_one_is_not_taken_for_air():
    mu = layers((4, 4, 200), [(0, 1), (104, 3)])
    assert noise_db_of(mu * np.exp(-2e-3 * 3.5 / 1.38 * mu.cumsum(axis=2))) is None


@pytest.mark.parametrize("fill", [0, 1e-7])
def test_padding_is_not_the_noise_floor(fill):
    volume = np.pad(uniform(), [(0, 0), (0, 0), (45, 99)], constant_values=fill)
    assert noise_db_of(volume) == pytest.approx(0, abs=0.3)


def test_the_zero_delay_artefact_does_not_raise_the_floor_of_a_thin_layer_of_air():
    volume = speckled_volume(layers((12, 32, 256), [(34, 1)]), snr_db=50)
    volume *= 1 + 30 * np.exp(-np.arange(256) / 5, dtype=np.float32)
    assert noise_db_of(volume) == pytest.approx(0, abs=1)


def test_the_level_at_which_a_scan_was_clipped_is_its_noise_floor():
    assert noise_db_of(np.maximum(clean(10), 1e-3)) == pytest.approx(-30, abs=0.1)


def test_a_given_noise_floor_is_used():
    depths = [
        np.isfinite(fm.oct.attenuation(uniform(), VOXEL, noise_db=level)).sum(axis=2).mean()
        for level in (0, 10)
    ]
    assert depths[0] > depths[1] + 100


def test_a_tensor_gives_tensors():
    import torch

    volume = uniform()
    found = fm.oct.attenuation(torch.from_numpy(volume), voxel_um=VOXEL)
    assert found.numpy().tobytes() == fm.oct.attenuation(volume, voxel_um=VOXEL).tobytes()
    surface = fm.oct.find_surface(torch.from_numpy(volume).bfloat16(), voxel_um=VOXEL)
    assert surface.dtype == torch.int64
    assert surface.median() == 60


def test_a_file_takes_the_options_that_its_error_asks_for(tmp_path):
    volume, path = uniform(), tmp_path / "scan.npz"
    np.savez(path, light=volume.transpose(2, 0, 1), other=volume[::-1])
    options = {"voxel_um": VOXEL, "scale": "linear", "axes": "zyx", "dataset": "light"}
    expected = fm.oct.fit_attenuation(volume, VOXEL)
    np.testing.assert_array_equal(fm.oct.attenuation(path, **options), expected.mu_per_mm)
    for function in (fm.oct.fit_attenuation, fm.oct.en_face):
        np.testing.assert_array_equal(function(path, **options).surface, expected.surface)
    np.testing.assert_array_equal(fm.oct.find_surface(path, **options), expected.surface)
    assert fm.oct.write_attenuation(path, tmp_path / "mu.tif", **options)["tissue_fraction"] == 1


def test_an_array_may_have_its_axes_in_any_order():
    import torch

    volume = uniform()
    found = fm.oct.attenuation(torch.from_numpy(volume.transpose(2, 0, 1)), VOXEL, axes="zyx")
    np.testing.assert_array_equal(found.numpy(), fm.oct.attenuation(volume, VOXEL))
    found = fm.oct.find_surface(volume[0].T, VOXEL, axes="zx")
    np.testing.assert_array_equal(found, fm.oct.find_surface(volume[:1], VOXEL))


def test_masked_samples_are_no_data():
    volume = np.ma.masked_array(uniform())
    volume[3, 3] = np.ma.masked
    assert np.isnan(fm.oct.attenuation(volume, VOXEL)[3, 3]).all()


def test_en_face_images_follow_an_uneven_surface():
    top = 40 + np.arange(32)
    mu = layers(SHAPE, [(top, 2), (top + 150, 6)])
    mu[:3] = 0
    volume = 5 * speckled_volume(mu, backscatter=mu / 2, snr_db=30)
    volume[-1] = np.nan
    images = fm.oct.en_face(volume, (200, 500), voxel_um=VOXEL)
    np.testing.assert_allclose(np.median(images.attenuation[:, 5:-1], (1, 2)), (2, 6), rtol=0.05)
    assert np.median(images.oct_db[0, 5:-1]) == pytest.approx(30 - 8.686 * 2 * 0.2, abs=0.3)
    assert (images.surface[[0, -1]] == -1).all()
    assert np.isnan(images.oct_db[:, [0, -1]]).all()
    assert images.has_data.all(axis=1).tolist() == [True] * 11 + [False]
    assert json.loads(json.dumps(images.provenance))["calibrated"] is False


@pytest.mark.parametrize(
    ("volume", "options", "words"),
    [
        (clean(1)[0], {}, r"\(y, x, z\)"),
        (clean(1)[:0], {}, r"\(y, x, z\)"),
        (clean(1).astype(complex), {}, "real intensities"),
        ([[[1.0]]], {}, "not list"),
        (clean(1), {"voxel_um": None}, "voxel_um"),
        (clean(1), {"voxel_um": (20, 3.5)}, "voxel_um"),
        (clean(1), {"voxel_um": (20, 20, -3.5)}, "voxel_um"),
        (clean(1), {"axes": "zx"}, "do not fit"),
        (clean(1), {"dataset": "light"}, "for files"),
        (clean(1), {"scale": "log"}, "scale"),
        (np.log(clean(1)), {}, "decibels"),
        (40 + 10 * np.log10(uniform()), {}, "as decibels do"),
        (6e4 * clean(1), {"scale": "db"}, "not in decibels"),
        (clean(1), {"noise_db": np.nan}, "noise_db"),
        (clean(1), {"refractive_index": "water"}, "refractive_index"),
        (clean(1), {"calibration": "absent.json"}, "absent.json: cannot read"),
    ],
)
def test_mistakes_are_named(volume, options, words):
    with pytest.raises(fm.InputError, match=words):
        fm.oct.attenuation(volume, **{"voxel_um": VOXEL, **options})
