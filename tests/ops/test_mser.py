import functools
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from fastmargin import InputError, ops
from fastmargin.ops.arrays import library, to_numpy
from tests.ops import mser_oracles as oracles
from tests.ops.images import read_only, seeds
from tests.ops.mser_images import FLUORESCENT, blobs, channels, cultures, patterns

FIELDS = ("mask", "image", "seed", "level", "area", "parent", "centroid", "covariance")
HILLS = blobs((300, 530))  # six of the CPU's tiles
PATTERNS = patterns(270, 290) | {
    "saturated": (HILLS.clip(100, 151) - 100) * 5,
    "one row": blobs((1, 3000), sigma=30, noise=0),
    "one column": blobs((3000, 1), sigma=30, noise=0),
    "one pixel": np.uint8([[9]]),
    "mosaic": blobs((800, 790), sigma=6),
}

settings = st.fixed_dictionaries(
    {
        "delta": st.sampled_from([0, 1, 2, 3, 6, 40, 255]),
        "min_area": st.integers(0, 12),
        "max_area": st.sampled_from([12, 30, 100, 2**31 - 1]),
        "max_variation": st.sampled_from([0.25, 1.0, 2.5, 10.0, np.inf]),
        "min_diversity": st.sampled_from([0.0, 0.2, 0.5, 0.8, 0.99]),
    }
)


def fields(regions):
    return {name: to_numpy(getattr(regions, name)) for name in FIELDS}


def assert_holds(regions, expected):
    found = fields(regions)
    for name, values in expected.items():
        if name in ("centroid", "covariance"):
            assert_allclose(found[name], values, rtol=1e-9, atol=1e-9, err_msg=name)
        else:
            assert_array_equal(found[name], values, name)


def by_vlfeat(gray, **changes):
    return oracles.described(gray, oracles.vlfeat(gray, **changes))


@functools.cache
def pattern_by_vlfeat(name):
    return by_vlfeat(PATTERNS[name])


@given(
    st.tuples(st.integers(1, 18), st.integers(1, 18)),
    st.sampled_from([0.0, 0.8, 2.0]),
    st.sampled_from([2, 5, 12, 40, 256]),
    seeds,
    settings,
)
def test_regions_are_those_of_a_sweep_of_every_threshold(place, shape, sigma, levels, seed, rule):
    gray = blobs(shape, seed, sigma, levels)
    expected = oracles.described(gray, map(np.flatnonzero, oracles.sweep(gray, **rule).values()))
    assert_holds(ops.mser(place(gray), **rule), expected)
    assert_holds(ops.ComponentTree(place(gray)).mser(**rule), expected)


@given(st.sampled_from([4, 30, 256]), st.booleans(), seeds, settings)
def test_regions_are_vlfeats_across_a_seam(place, levels, upright, seed, rule):
    gray = blobs((300, 6) if upright else (6, 300), seed, 2.0, levels, noise=0.1)
    rule["max_area"] = min(rule["max_area"], 100)
    assert_holds(ops.mser(place(gray), **rule), by_vlfeat(gray, **rule))


@pytest.mark.parametrize("name", PATTERNS)
def test_regions_are_vlfeats_on_extreme_images(place, name):
    assert_holds(ops.mser(place(PATTERNS[name])), pattern_by_vlfeat(name))


@pytest.mark.parametrize("name", ["noise", "checkerboard", "winding line", "saturated"])
def test_a_region_may_span_every_tile(place, name):
    gray, rule = PATTERNS[name] * np.uint8(3), {"min_area": 2000, "max_area": 10**6}
    rule["min_diversity"] = 0.1
    expected = by_vlfeat(gray, **rule)
    assert len(expected["area"]) > 0
    assert_holds(ops.mser(place(gray), **rule), expected)


@pytest.mark.parametrize(
    "which", [slice(4), pytest.param(slice(4, 60), marks=pytest.mark.slow)], ids=str
)
def test_regions_are_vlfeats_on_real_nuclei(shared, which):
    found = 0
    for gray in cultures(shared)[which]:
        regions = ops.mser(gray)
        assert_holds(regions, by_vlfeat(gray))
        found += len(regions)
    assert found > 50


@pytest.mark.parametrize("name", FLUORESCENT)
def test_regions_are_vlfeats_on_real_tissue(shared, name):
    """Only the middle of a large image: VLFeat takes minutes over the whole."""
    for whole in channels(shared, name):
        top, left = (max(side - 520, 0) // 2 for side in whole.shape)
        gray = whole[top : top + 520, left : left + 520]
        assert_holds(ops.mser(gray), by_vlfeat(gray))


def test_a_mosaic_has_vlfeats_regions_at_any_thread_count(place):
    gray, expected = PATTERNS["mosaic"], pattern_by_vlfeat("mosaic")
    assert len(expected["area"]) > 300
    for threads in (1, 2, 3, 16):
        assert_holds(ops.mser(place(gray), threads=threads), expected)


def test_a_rectangle_has_its_known_moments(place):
    gray = np.full((40, 50), 10, np.uint8)
    gray[5:14, 20:33] = 200
    expected = {"seed": [[5, 20]], "level": [200], "area": [9 * 13], "parent": [-1], "image": [0]}
    expected |= {"centroid": [[9, 26]], "covariance": [[(9**2 - 1) / 12, 0, (13**2 - 1) / 12]]}
    assert_holds(ops.mser(place(gray)), expected | {"mask": gray == 200})


def test_the_outermost_regions_are_the_components_of_the_mask():
    regions = ops.mser(HILLS, min_diversity=0.1)
    labels, _ = oracles.ndimage.label(regions.mask, oracles.EIGHT)
    outermost = regions.parent < 0
    assert 0 < outermost.sum() < len(regions)
    assert sorted(regions.area[outermost]) == sorted(np.bincount(labels.ravel())[1:])


def test_dark_regions_are_the_bright_ones_of_the_negative(place):
    expected = fields(ops.mser(~HILLS))
    expected["level"] = 255 - expected["level"]
    assert_holds(ops.mser(place(HILLS), dark=True), expected)
    assert_holds(ops.ComponentTree(place(HILLS), dark=True).mser(), expected)


def test_a_batch_gives_each_images_own_regions(place):
    batch = np.stack([HILLS, np.zeros_like(HILLS), ~HILLS])
    alone = [fields(ops.mser(gray)) for gray in batch]
    alone[2]["parent"][alone[2]["parent"] >= 0] += len(alone[0]["area"])
    alone[2]["image"] += 2
    expected = {name: np.concatenate([one[name] for one in alone]) for name in FIELDS}
    expected["mask"] = expected["mask"].reshape(batch.shape)
    assert_holds(ops.mser(place(batch), threads=3), expected)
    assert_holds(ops.ComponentTree(place(batch)).mser(), expected)


def test_an_empty_batch_has_no_regions(place):
    regions = ops.mser(place(np.zeros((0, 8, 8), np.uint8)))
    assert (len(regions), tuple(regions.mask.shape)) == (0, (0, 8, 8))
    assert tuple(regions.covariance.shape) == (0, 3)


@pytest.mark.parametrize(
    "layout",
    [
        read_only,
        np.asfortranarray,
        lambda a: a[::-1, ::-1].copy()[::-1, ::-1],
        lambda a: np.pad(a, 3)[3:-3, 3:-3],
        lambda a: np.dstack([~a, a, ~a])[..., 1],
    ],
)
def test_strides_change_nothing(layout):
    expected = fields(ops.mser(HILLS))
    assert_holds(ops.mser(layout(HILLS)), expected)
    assert_holds(ops.ComponentTree(layout(HILLS)).mser(), expected)


def test_results_are_of_the_callers_kind(place):
    gray = place(HILLS)
    for regions in (ops.mser(gray), ops.ComponentTree(gray).mser()):
        for name in FIELDS:
            assert library(getattr(regions, name)) is library(gray)
            assert getattr(regions, name).device == gray.device


def test_a_tree_serves_many_threads_after_its_image_has_changed(place):
    gray = place(HILLS.copy())
    tree = ops.ComponentTree(gray)
    gray[:] = 0
    with ThreadPoolExecutor(3) as pool:
        for delta, regions in enumerate(pool.map(tree.mser, range(9))):
            assert_holds(regions, fields(ops.mser(HILLS, delta)))


@pytest.mark.parametrize(
    ("gray", "words"),
    [
        (HILLS.astype(np.uint16), "must be uint8, not uint16"),
        (HILLS.astype(np.int32), "must be uint8, not int32"),
        (np.dstack([HILLS] * 3), "seems to have channels"),
        (HILLS[0], "H x W or N x H x W"),
        (HILLS[:0], "sides must be 1 to"),
        (np.broadcast_to(np.uint8(0), (2**16, 2**16)), "at most 4294967294 px"),
        ([[1, 2]], "expected a NumPy"),
    ],
)
def test_a_bad_image_is_refused(gray, words):
    for call in (ops.mser, ops.ComponentTree):
        with pytest.raises(InputError, match=words):
            call(gray)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("delta", 256),
        ("delta", 2.5),
        ("min_area", -1),
        ("min_area", 501),
        ("max_variation", 0),
        ("max_variation", np.nan),
        ("max_variation", "high"),
        ("min_diversity", 1),
        ("min_diversity", np.nan),
        ("threads", 0),
    ],
)
def test_a_bad_setting_is_refused_by_name(name, value):
    with pytest.raises(InputError, match=name):
        ops.mser(HILLS, **{name: value})
    with pytest.raises(InputError, match=name):
        ops.ComponentTree(HILLS).mser(**{name: value})


def test_moments_that_could_overflow_are_refused():
    with pytest.raises(InputError, match="would overflow"):
        ops.mser(np.zeros((1, 2**22), np.uint8), max_area=2**22)
