import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from fastmargin import InputError, ops
from fastmargin.ops.arrays import to_numpy
from tests import twins
from tests.ops.images import LAYOUTS, noise

IMAGE = noise(640, 700)
BOXES = [(0, 0, 400, 400), (41, 101, 599, 599), (300, 7, 201, 333)]


@given(st.integers(1, 600), st.integers(1, 600), st.integers(1, 240), st.integers(0, 40))
def test_patches_match_the_twin(place, height, width, side, offset):
    box = (offset, 700 - width - offset, height, width)
    found = to_numpy(ops.gather_patches(place(IMAGE), [box], side))
    assert_allclose(found[0], twins.gather_patch(IMAGE, box, side), atol=1e-5)


def test_patches_match_torch_antialiasing():
    for found, (y, x, height, width) in zip(ops.gather_patches(IMAGE, BOXES), BOXES, strict=True):
        cell = torch.tensor(IMAGE[y : y + height, x : x + width]).permute(2, 0, 1)[None].double()
        small = torch.nn.functional.interpolate(cell, (224, 224), mode="bilinear", antialias=True)
        assert_allclose(found, twins.normalize(small[0].permute(1, 2, 0).numpy()), atol=1e-5)


@pytest.mark.parametrize("threads", [1, 2, 7])
def test_every_back_end_and_thread_count_writes_the_same_bits(place, threads):
    found = to_numpy(ops.gather_patches(place(IMAGE), BOXES, threads=threads))
    active = ops.active_isa()
    ops.set_isa("baseline")
    expected = ops.gather_patches(IMAGE, BOXES, threads=1)
    ops.set_isa(active)
    assert_array_equal(found, expected)


def test_orientations_are_the_eight_flips_and_rotations(place):
    found = ops.gather_patches(place(IMAGE), [(*BOXES[2], k) for k in range(8)], 32)
    upright = twins.gather_patch(IMAGE, BOXES[2], 32)
    flips = [upright, upright[:, ::-1], upright[::-1], upright[::-1, ::-1]]
    assert_allclose(to_numpy(found), flips + [f.swapaxes(0, 1) for f in flips], atol=1e-5)


@pytest.mark.parametrize("std", [0.2, 3e4])  # the second makes subnormal halves
def test_float16_is_rounded_to_nearest(place, std):
    options = {"mean": (0.5, 0.5, 0.5), "std": (std, std, std)}
    exact = ops.gather_patches(IMAGE, BOXES, **options)
    half = ops.gather_patches(place(IMAGE), BOXES, dtype="float16", **options)
    assert_array_equal(to_numpy(half), exact.astype(np.float16))


def test_out_sets_the_type_and_a_zero_fourth_channel():
    out = torch.full((3, 224, 224, 4), torch.nan, dtype=torch.bfloat16)
    assert ops.gather_patches(IMAGE, BOXES, out=out) is out
    assert torch.equal(out[..., :3], torch.tensor(ops.gather_patches(IMAGE, BOXES)).bfloat16())
    assert not out[..., 3].any()


@pytest.mark.parametrize("layout", LAYOUTS)
def test_strides_and_depth_do_not_matter(layout):
    expected = ops.gather_patches(IMAGE, BOXES, 64)
    for stored in (IMAGE, IMAGE * np.uint16(257)):
        assert_array_equal(ops.gather_patches(LAYOUTS[layout](stored), BOXES, 64), expected)


def test_many_boxes_and_none(place):
    boxes = [(k, 2 * k, 30, 31) for k in range(150)]
    found = to_numpy(ops.gather_patches(place(IMAGE), boxes, 8))
    assert_allclose(found, [twins.gather_patch(IMAGE, box, 8) for box in boxes], atol=1e-5)
    assert tuple(ops.gather_patches(place(IMAGE), []).shape) == (0, 224, 224, 3)


@pytest.mark.parametrize(
    ("box", "cause"),
    [
        ((241, 0, 400, 400), "outside the image"),
        ((0, -1, 4, 4), "outside the image"),
        ((2**63 - 1, 0, 4, 4), "outside the image"),
        ((0, 0, 0, 4), "sides of 1 to"),
        ((0, 0, 4, 4, 8), "orientation"),
        ((0.5, 0, 4, 4), "integers"),
    ],
)
def test_a_bad_box_is_named(box, cause):
    with pytest.raises(InputError, match=cause):
        ops.gather_patches(IMAGE, [box])


@pytest.mark.parametrize(
    ("out", "cause"),
    [
        (np.zeros((2, 8, 8, 3), np.float32), "must have shape"),
        (np.zeros((3, 8, 16, 3), np.float32)[:, :, ::2], "contiguous"),
        (np.zeros((3, 8, 8, 3), np.uint8), "not uint8"),
        (LAYOUTS["read-only"](np.zeros((3, 8, 8, 3), np.float32)), "read-only"),
    ],
)
def test_a_bad_output_is_named(out, cause):
    with pytest.raises(InputError, match=cause):
        ops.gather_patches(IMAGE, BOXES, out=out)
