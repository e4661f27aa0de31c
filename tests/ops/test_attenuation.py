"""The OCT kernel against its statement in NumPy."""

import dataclasses

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.lib.stride_tricks import sliding_window_view
from scipy.ndimage import gaussian_filter

from fastmargin import InputError
from fastmargin.oct.phantoms import layers, speckled_volume
from fastmargin.ops.arrays import to_numpy
from fastmargin.ops.attenuation import NO_DATA, NO_TISSUE, Rule, Wanted, fit_rows, smoothing_reach

RULE = Rule((20, 20, 3.5), noise=1)
STEP_MM = 3.5e-3 / 1.38
METHODS = ("fixed", "adaptive", "depth-resolved")
MU, DETAILS = Wanted(mu=True), Wanted(mu=True, details=True)


def smoothed(volume, voxel_um=(20, 20)):
    """Over the samples that have data."""

    def blur(values):
        sigma, radius = [20 / side for side in voxel_um], [int(50 / side) for side in voxel_um]
        return gaussian_filter(values, sigma, radius=radius, mode="constant", axes=(0, 1))

    known = np.isfinite(volume)
    weight = np.where(known, blur(known * 1.0), np.nan)
    return blur(np.where(known, volume, 0).astype(float)) / weight


def line_fit(logs):
    """Mu and R squared, along the last axis."""
    z = np.arange(logs.shape[-1]) - (logs.shape[-1] - 1) / 2
    slope = logs @ z / (z @ z)
    return -slope / (2 * STEP_MM), slope**2 * (z @ z) / (logs.var(axis=-1) * len(z))


def fixed_fit(signal, window=39):
    padded = np.pad(np.log(signal), [(0, 0), (0, 0), (window // 2,) * 2], constant_values=np.nan)
    return line_fit(sliding_window_view(padded, window, axis=2))


def tissue(shape=(5, 19, 403), seed=0, snr_db=50):
    mu = layers(shape, [(30 + np.arange(shape[1]) // 3, 2), (150, 6), (250, 3)])
    return speckled_volume(mu, backscatter=mu / 3, snr_db=snr_db, seed=seed)


def fitted(volume, wanted=MU, rows=None, threads=None, **changes):
    out = fit_rows(volume, dataclasses.replace(RULE, **changes), wanted, rows, threads=threads)
    return type(out)(*(None if part is None else to_numpy(part) for part in vars(out).values()))


@pytest.fixture(scope="module")
def reference():
    volume = tissue((40, 21, 403))
    return volume, {method: fitted(volume, method=method).mu for method in METHODS}


def test_the_fixed_fit_is_the_float64_least_squares_line_however_deep(place):
    volume = speckled_volume(layers((3, 18, 4001), [(40, 1.5)]), snr_db=160)
    sensitivity = np.linspace(1, 0.2, 4001, dtype=np.float32)
    out = fitted(place(volume), DETAILS, method="fixed", sensitivity=sensitivity)
    mu, r_squared = fixed_fit(smoothed(volume) / sensitivity)
    valid = np.isfinite(out.mu)
    assert valid[..., 70:-19].all()
    np.testing.assert_allclose(out.mu[valid], mu[valid], rtol=0, atol=3e-4)
    np.testing.assert_allclose(out.r_squared[valid], r_squared[valid], rtol=0, atol=3e-4)
    np.testing.assert_allclose(out.range_um, np.where(valid, 39e3 * STEP_MM, np.nan), rtol=1e-6)


@pytest.mark.parametrize("voxel_um", [(20, 20), (7, 30), (60, 4)])
def test_smoothing_uses_only_the_samples_that_have_data(place, voxel_um):
    volume = tissue()
    volume[2, 5], volume[:2, 9:12, 200:], volume[4, 0, 100] = np.nan, np.nan, np.inf
    out = fitted(place(volume), method="fixed", voxel_um=(*voxel_um, 3.5))
    mu, _ = fixed_fit(smoothed(volume, voxel_um))
    valid = np.isfinite(out.mu)
    np.testing.assert_allclose(out.mu[valid], mu[valid], rtol=0, atol=3e-4)
    assert np.array_equal(valid[..., 70:240], np.isfinite(mu[..., 70:240]))
    assert out.surface[2, 5] == NO_DATA


def test_each_adaptive_range_has_its_own_least_squares_line(place):
    volume = tissue()
    out = fitted(place(volume), DETAILS)
    logs = np.log(np.maximum(smoothed(volume) - 1, 0.25))
    ranges = 0
    for at in np.ndindex(volume.shape[:2]):
        z = 0
        while z < volume.shape[2]:
            length = round(np.nan_to_num(out.range_um[at][z]) / 1e3 / STEP_MM)
            if length:
                part = (*at, slice(z, z + length))
                mu, r_squared = line_fit(logs[part])
                assert length * STEP_MM >= 0.1
                assert np.abs(out.mu[part] - mu).max() < 1e-3
                assert np.abs(out.r_squared[part] - r_squared).max() < 1e-3
                ranges += 1
            z += max(length, 1)
    assert ranges / out.surface.size == pytest.approx(3, abs=0.3)


def test_the_depth_resolved_estimate_is_vermeers_with_lius_tail(place):
    volume = speckled_volume(layers((3, 5, 300), [(30, 2)]), snr_db=60)
    out, lines = fitted(place(volume), method="depth-resolved"), fitted(volume, DETAILS)
    light = smoothed(volume) - 1
    for at in np.ndindex(volume.shape[:2]):
        length = round(lines.range_um[at][-1] / 1e3 / STEP_MM)
        slope, last = np.polyfit(np.arange(1 - length, 1), np.log(light[at][-length:]), 1)
        beyond = light[at][::-1].cumsum()[::-1] - light[at] + np.exp(last) / np.expm1(-slope)
        expected = np.log1p(light[at][40:] / beyond[40:]) / (2 * STEP_MM)
        np.testing.assert_allclose(out.mu[at][40:], expected, rtol=1e-3)


@pytest.mark.parametrize("method", METHODS)
def test_en_face_pixels_are_means_of_the_volumes_under_the_surface(place, method):
    volume = tissue()
    volume[:, 12:] = speckled_volume(layers((5, 7, 403), []))
    whole = fitted(volume, method=method)
    out = fitted(place(volume), Wanted(depths_um=(200, 350, 3000), thickness_um=40), method=method)
    assert np.array_equal(out.surface, whole.surface)
    assert (out.surface[:, 14:] == NO_TISSUE).all()
    for layer, top in enumerate((71, 130)):
        z = out.surface[:, :12, None] + top + np.arange(16)
        for image, values in ((out.layer_intensity, volume), (out.layer_mu, whole.mu)):
            expected = np.take_along_axis(values[:, :12], z, 2).mean(axis=2)
            np.testing.assert_allclose(image[layer, :, :12], expected, rtol=1e-5, atol=1e-5)
    for image in (out.layer_intensity, out.layer_mu):
        assert np.isnan(image[2]).all()
        assert np.isnan(image[:, :, 14:]).all()


@pytest.mark.parametrize("method", METHODS)
def test_every_back_end_and_thread_count_gives_the_same_bits(reference, place, method):
    volume, expected = reference
    for threads in (1, 2, 5):
        out = fitted(place(volume), method=method, threads=threads)
        assert out.mu.tobytes() == expected[method].tobytes()


@given(
    first=st.integers(0, 8),
    count=st.integers(1, 4),
    spacing=st.sampled_from([8, 20, 70]),
    method=st.sampled_from(METHODS),
)
def test_a_slab_has_the_bits_that_it_has_in_the_whole(first, count, spacing, method):
    volume = tissue((12, 5, 300), seed=first)
    volume[3, 2] = np.nan
    rule = {"method": method, "voxel_um": (spacing, 20, 3.5)}
    top, end = max(0, first - smoothing_reach(spacing)), first + count + smoothing_reach(spacing)
    slab = fitted(volume[top:end], rows=range(first - top, first - top + count), **rule)
    assert slab.mu.tobytes() == fitted(volume, **rule).mu[first : first + count].tobytes()


@given(shape=st.tuples(st.integers(1, 3), st.integers(1, 20), st.integers(1, 90)))
def test_a_volume_of_any_shape_has_no_fit_above_its_surface(shape):
    out = fitted(tissue(shape))
    above = (np.arange(shape[2]) < out.surface[..., None]) | (out.surface[..., None] < 0)
    assert np.isnan(out.mu[above]).all()


@pytest.mark.parametrize("dtype", ["float64", "uint16", "uint8", "int16", "float16", ">f4"])
def test_other_types_and_strides_give_what_their_values_give(dtype):
    decibels = np.round(10 * np.log10(1 + tissue()))
    stack = np.ascontiguousarray(decibels.transpose(0, 2, 1)[::-1], dtype)
    out = fitted(stack[::-1].transpose(0, 2, 1), decibels=True)
    assert out.mu.tobytes() == fitted(decibels, decibels=True).mu.tobytes()


def test_decibels_give_what_their_intensities_give(place):
    volume = tissue()
    out = fitted(place(10 * np.log10(volume)), decibels=True, method="fixed")
    np.testing.assert_allclose(out.mu, fitted(volume, method="fixed").mu, atol=1e-3)


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"method": "linear"}, "method must be"),
        ({"voxel_um": (0.02, 0.02, 3.5)}, "width in um"),
        ({"voxel_um": (20, 20, 0.0035)}, "depth in um"),
        ({"refractive_index": float("nan")}, "refractive_index"),
        ({"window_um": 0}, "window_um"),
        ({"noise": -1}, "noise"),
        ({"sensitivity": np.ones(3, np.float32)}, "sensitivity"),
        ({"rows": range(4, 6)}, "no 2 rows"),
        ({"wanted": DETAILS, "method": "depth-resolved"}, "no fitting range"),
        ({"wanted": Wanted(depths_um=(10,), thickness_um=40)}, "depth in um must be from 20"),
        ({"wanted": Wanted(depths_um=(100,) * 65)}, "1 to 64 depths"),
    ],
)
def test_mistakes_are_named(changes, words):
    with pytest.raises(InputError, match=words):
        fitted(np.ones((5, 2, 50), np.float32), **changes)
