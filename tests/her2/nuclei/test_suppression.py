import numpy as np
import pytest
import shapely
from hypothesis import given, settings
from hypothesis import strategies as st

from fastmargin.errors import InputError
from fastmargin.her2.nuclei.candidates import Candidates, Survivors
from fastmargin.ops.suppression import KEPT, UNDECIDED, suppress_polygons

ANGLES = np.arange(32) * np.pi / 16
seeds = given(st.integers(0, 2**32 - 1))
quick = settings(max_examples=25, deadline=None, derandomize=True)


@quick
@seeds
def test_a_polygon_goes_when_it_shares_more_than_the_overlap_of_the_smaller(seed):
    rng = np.random.default_rng(seed)
    origins, rays = rng.uniform(1000, 1400, (2, 2)), rng.uniform(100, 400, (2, 32))
    spokes = rays[..., None] * np.stack([np.cos(ANGLES), np.sin(ANGLES)], 1)
    first, second = shapely.polygons(origins[:, None] + spokes)
    share = (first & second).area / min(first.area, second.area)
    assert suppress_polygons(origins, rays, min(1, share + 0.01)).tolist() == [KEPT, KEPT]
    assert (suppress_polygons(origins, rays, max(0, share - 0.01))[1] == KEPT) == (share == 0)


def test_a_suppressed_polygon_suppresses_no_other():
    fates = suppress_polygons([(50, 50), (60, 50), (70, 50)], np.full((3, 32), 12), 0.3)
    assert (fates == KEPT).tolist() == [True, False, True]


@quick
@seeds
def test_rows_that_arrive_in_turn_leave_the_same_survivors(seed):
    rng = np.random.default_rng(seed)
    pixels = rng.integers(0, (60, 2000), (1500, 2)).astype(np.float32)
    rays = (rng.uniform(5, 14, (1500, 32)) * rng.choice([1, 18], (1500, 1), p=[0.99, 0.01])).astype(
        np.float32
    )
    found = Candidates(pixels, rays, rng.integers(0, 50, 1500).astype(np.float32))
    at_once, in_turn = Survivors(0.3), Survivors(0.3)
    at_once.add([found])
    for top in range(0, 2000, 200):
        rows = (top <= pixels[:, 1]) & (pixels[:, 1] < top + 200)
        in_turn.add([found.take(rows)], top + 200 if top < 1800 else np.inf)
    for ours, expected in zip(in_turn.kept(), at_once.kept(), strict=True):
        np.testing.assert_array_equal(ours, expected)


def test_only_polygons_near_the_open_edge_stay_undecided():
    rng = np.random.default_rng(0)
    origins = rng.uniform(0, (200, 2000), (20_000, 2))
    fates = suppress_polygons(origins, np.full((20_000, 32), 9), 0.3, open_from_y=1900)
    assert 1600 < origins[fates == UNDECIDED, 1].min() < 1900


@pytest.mark.parametrize(("shortest", "longest"), [(0, 0.5), (0, 3), (5, 15), (0, 256)])
def test_it_finishes_where_every_point_proposes_noise(shortest, longest):
    rng = np.random.default_rng(0)
    origins = rng.permutation(np.mgrid[:256:2, :256:2].reshape(2, -1).T)
    fates = suppress_polygons(origins, rng.uniform(shortest, longest, (len(origins), 32)), 0.3)
    assert fates[0] == KEPT
    assert UNDECIDED not in fates


@pytest.mark.parametrize(
    ("origins", "rays", "overlap", "cause"),
    [
        ([(0, 0)], [[1, np.nan, 1]], 0.3, "rays must be from"),
        ([(0, np.inf)], [[1, 1, 1]], 0.3, "origins must be within"),
        ([(0, 0)], [[1, 1]], 0.3, "rays must be count"),
        ([(0, 0), (1, 1)], [[1, 1, 1]], 0.3, "origins"),
        ([(0, 0)], [[1, 1, 1]], 1.5, "overlap"),
    ],
)
def test_bad_polygons_are_refused(origins, rays, overlap, cause):
    with pytest.raises(InputError, match=cause):
        suppress_polygons(origins, rays, overlap)
