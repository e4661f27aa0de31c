from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from fastmargin import InputError, ops
from fastmargin.ops.arrays import to_numpy
from fastmargin.ops.scanning import Scan
from tests import twins
from tests.ops.images import LAYOUTS, noise, seeds


@given(st.integers(1, 300), st.integers(1, 700), st.integers(1, 400), st.integers(0, 12), seeds)
def test_fractions_are_exact(place, height, width, patch_size, threshold, seed):
    image = noise(height, width, seed, high=14)
    found = ops.foreground_fraction(place(image), patch_size, threshold)
    assert_array_equal(to_numpy(found), twins.foreground_fraction(image, patch_size, threshold))


@pytest.mark.parametrize("threshold", [0, 5, 128, 254, 255])
def test_every_colour_is_judged_as_opencv_judges_it(place, threshold):
    cv2 = pytest.importorskip("cv2")
    colours = np.arange(2**24, dtype="<u4").view(np.uint8).reshape(4096, 4096, 4)[..., :3].copy()
    bright = cv2.cvtColor(colours, cv2.COLOR_RGB2GRAY) > threshold
    found = ops.scan(place(colours), 32, threshold, overview_side=None).counts
    assert_array_equal(to_numpy(found), bright.reshape(128, 32, 128, 32).sum((1, 3)))


@pytest.mark.parametrize("size", [(224, 224), (225, 447), (601, 999), (300, 17_001)])
def test_overview_is_the_box_mean(place, size):
    image = noise(*size)
    assert_array_equal(to_numpy(ops.scan(place(image)).overview()), twins.overview(image))


def test_tall_white_bins_do_not_overflow(place):
    white = np.full((3000, 40, 3), 255, np.uint8)
    found = ops.scan(place(white), patch_size=3000, overview_side=2)
    assert_array_equal(to_numpy(found.overview()), 255)


@given(st.lists(st.integers(0, 500), max_size=4), st.lists(st.integers(0, 640), max_size=4))
def test_windows_add_up_to_the_whole(place, y_cuts, x_cuts):
    image = noise(500, 640, high=14)
    placed = place(image)
    totals = Scan.blank((500, 640), placed, patch_size=90)
    ys, xs = sorted({0, 500, *y_cuts}), sorted({0, 640, *x_cuts})
    for top, bottom in reversed(list(pairwise(ys))):
        for left, right in pairwise(xs):
            totals.add(placed[top:bottom, left:right], x=left, y=top)
    assert_array_equal(to_numpy(totals.fraction()), twins.foreground_fraction(image, 90))
    assert_array_equal(to_numpy(totals.overview()), twins.overview(image))


def test_a_window_can_be_taken_back(place):
    image = noise(500, 640, high=14)
    totals = ops.scan(place(image), 90)
    totals.add(place(image)[70:300, 33:], x=33, y=70, sign=-1)
    image[70:300, 33:] = 0
    assert_array_equal(to_numpy(totals.fraction()), twins.foreground_fraction(image, 90))
    assert_array_equal(to_numpy(totals.overview()), twins.overview(image))


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_strides_do_not_matter(layout, dtype):
    image = noise(230, 333, high=14)
    stored = image.astype(dtype) * dtype(257 if dtype is np.uint16 else 1)
    found = ops.scan(LAYOUTS[layout](stored), 50)
    assert_array_equal(found.fraction(), twins.foreground_fraction(image, 50))
    assert_array_equal(found.overview(), twins.overview(image))


def test_bgr_is_read_in_place(place):
    image = noise(230, 333, high=14)
    found = ops.scan(place(image[..., ::-1].copy()), 50, channel_order="bgr")
    assert_array_equal(to_numpy(found.fraction()), twins.foreground_fraction(image, 50))
    assert_array_equal(to_numpy(found.overview()), twins.overview(image))


@pytest.mark.parametrize("white_level", [255, 1023, 4095, 16383, 65535])
def test_sixteen_bits_map_to_the_nearest_of_eight(place, white_level):
    values = np.arange(65536, dtype=np.uint16).reshape(256, 256, 1).repeat(3, 2)
    found = ops.scan(place(values), overview_side=256, white_level=white_level)
    expected = np.rint(np.minimum(values, white_level) * 255.0 / white_level)
    assert_array_equal(to_numpy(found.overview()), expected)
    bright = (values > white_level // 4) & (values < white_level)
    assert to_numpy(found.levels).tolist() == [bright.sum(), (values > white_level).sum()]


@pytest.mark.parametrize("threads", [1, 2, 3, 16])
def test_threads_do_not_change_the_totals(threads):
    image = noise(1300, 4500, high=14)
    found = ops.scan(image, threads=threads)
    assert_array_equal(found.fraction(), twins.foreground_fraction(image))
    assert_array_equal(found.overview(), twins.overview(image))


@pytest.mark.parametrize(
    ("image", "cause"),
    [
        (np.zeros((9, 9), np.uint8), r"shape \(height, width, 3\), not \(9, 9\)"),
        (np.zeros((3, 9, 9), np.uint8), "channels seem to come first"),
        (np.zeros((9, 9, 4), np.uint8), "fourth channel"),
        (np.zeros((9, 9, 3), np.float32), "uint8 or uint16, not float32"),
        (np.zeros((9, 9, 3), ">u2"), "not >u2"),
        (np.zeros((0, 9, 3), np.uint8), "a side must be from 1"),
        (np.ma.zeros((9, 9, 3), np.uint8), "masked"),
        ([[[0, 0, 0]]], "not list"),
    ],
)
def test_a_bad_image_is_named(image, cause):
    with pytest.raises(InputError, match=cause):
        ops.foreground_fraction(image)


@pytest.mark.parametrize(
    "option",
    [
        {"patch_size": 0},
        {"patch_size": 1.5},
        {"threshold": 256},
        {"threshold": -1},
        {"threads": 0},
        {"white_level": 100},
        {"channel_order": "gbr"},
    ],
)
def test_a_bad_option_is_named(option):
    with pytest.raises(InputError, match=next(iter(option))):
        ops.foreground_fraction(noise(9, 9), **option)


def test_a_window_outside_the_image_is_refused():
    image = noise(300, 300)
    with pytest.raises(InputError, match="outside the image"):
        Scan.blank((300, 300), image).add(image, x=1)
