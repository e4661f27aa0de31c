import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from fastmargin import InputError, ops
from fastmargin.ops.arrays import to_numpy
from tests import twins
from tests.ops.images import seeds

HEAT = np.random.default_rng(0).random((7, 7), np.float32)


@given(
    st.tuples(st.integers(1, 40), st.integers(1, 40)),
    st.tuples(st.integers(1, 300), st.integers(1, 300)),
    st.integers(1, 120),
    st.sampled_from([np.float32, np.float64]),
    seeds,
)
def test_means_match_the_upsampled_map(place, shape, size, patch_size, dtype, seed):
    heat = np.random.default_rng(seed).random(shape, dtype)
    found = to_numpy(ops.region_means(place(heat), size, patch_size))
    assert_allclose(found, twins.region_means(heat, size, patch_size), atol=1e-6)


def test_the_threshold_is_inclusive_and_agrees_with_the_means(place):
    threshold = float(ops.region_means(HEAT, (4000, 5000))[3, 4])
    means, important = map(
        to_numpy, ops.important_regions(place(HEAT), (4000, 5000), 400, threshold)
    )
    assert_array_equal(important, means >= threshold)
    assert important[3, 4]
    assert not important.all()


def test_a_vast_image_costs_nothing_and_keeps_its_precision(place):
    found = ops.region_means(place(HEAT), (2**24, 2**24), 2**24)
    assert_allclose(to_numpy(found), [[HEAT.mean()]], rtol=1e-6)


def test_strides_and_threads_do_not_matter():
    expected = ops.region_means(HEAT, (4000, 5000), 8, threads=1)
    strided = HEAT.T[::-1].copy()[::-1].T
    assert_array_equal(ops.region_means(strided, (4000, 5000), 8, threads=5), expected)


@pytest.mark.parametrize(
    ("heat", "size", "cause"),
    [
        (HEAT[None], (400, 400), "2-D"),
        (HEAT[:0], (400, 400), "2-D"),
        (HEAT.astype(np.int32), (400, 400), "not int32"),
        (HEAT, (400, 400, 3), r"\(height, width\)"),
        (HEAT, (400, 0), "a side"),
        (HEAT, (2**24, 2**24), "cells"),
    ],
)
def test_bad_input_is_named(heat, size, cause):
    with pytest.raises(InputError, match=cause):
        ops.region_means(heat, size)
