import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fastmargin import InputError, ops
from fastmargin.ops.arrays import to_numpy
from fastmargin.ops.scanning import Scan
from tests import twins


def blank(size, like, patch_size):
    return Scan.blank(
        size,
        like,
        patch_size=patch_size,
        threshold=100,
        overview_side=None,
        texture_step_px=patch_size / 99,
    )


@given(size=st.tuples(*[st.integers(1, 150)] * 2), patch_size=st.integers(40, 500))
def test_each_cells_sums_equal_the_definition(place, size, patch_size):
    image = np.random.default_rng(size).integers(0, 256, (*size, 3), np.uint8)
    grid, totals = ops.Grid.of_patches(size, patch_size), blank(size, place(image), patch_size)
    totals.add(place(image[..., ::-1] * np.uint16(257)), channel_order="bgr")
    for row, col in np.ndindex(grid.shape):
        down, across = grid.region(slice(row, row + 1), slice(col, col + 1))
        cell = image[down, across]
        expected = twins.texture(cell, patch_size / 99, 100)
        assert to_numpy(totals.texture)[row, col].tolist() == expected.tolist()
        totals.add(place(cell), y=down.start, x=across.start, sign=-1)
    assert not to_numpy(totals.texture).any()


def test_part_of_a_cell_is_refused():
    image = np.zeros((100, 100, 3), np.uint8)
    with pytest.raises(InputError, match="whole cells"):
        blank((100, 100), image, 50).add(image[:60])
