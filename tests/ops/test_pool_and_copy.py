import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from fastmargin import InputError
from fastmargin.ops.arrays import to_numpy
from fastmargin.ops.images import copy_image
from fastmargin.ops.pooling import relu_max_pool
from tests import twins
from tests.ops.images import LAYOUTS, noise, seeds


@given(
    st.tuples(st.integers(1, 3), st.integers(1, 15), st.integers(1, 15), st.sampled_from([8, 72])),
    st.sampled_from([np.float32, np.float16]),
    seeds,
)
def test_pool_matches_the_twin(place, shape, dtype, seed):
    maps = np.random.default_rng(seed).normal(-1, 1, shape).astype(dtype)
    assert_array_equal(to_numpy(relu_max_pool(place(maps))), twins.relu_max_pool(maps))


def test_pool_takes_bytes_as_unsigned(place):
    maps = np.random.default_rng(0).integers(0, 256, (2, 9, 10, 48), np.uint8)
    expected = twins.relu_max_pool(maps.astype(np.float32))
    assert_array_equal(to_numpy(relu_max_pool(place(maps))), expected)


def test_pool_refuses_channels_that_do_not_fill_a_vector():
    with pytest.raises(InputError, match="16 bytes"):
        relu_max_pool(np.zeros((1, 4, 4, 3), np.float32))


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_copy_packs_any_layout_and_spares_the_padding(layout, dtype):
    image = noise(501, 403, high=np.iinfo(dtype).max, dtype=dtype)
    padded = np.zeros((501, 404, 3), dtype)
    copy_image(LAYOUTS[layout](image), padded[:, :403], channel_order="bgr")
    assert_array_equal(padded[:, :403], image[..., ::-1])
    assert not padded[:, 403].any()
