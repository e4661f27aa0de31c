import json

import numpy as np
import pytest
import shapely
import torch
from hypothesis import given
from hypothesis import strategies as st

from fastmargin.errors import InputError
from fastmargin.learning.loop import seeded
from fastmargin.oct import EnFace
from fastmargin.oct.tissue import labelling, network
from fastmargin.oct.tissue.model import Normalization
from fastmargin.oct.tissue.settings import Settings
from fastmargin.oct.tissue.sub_images import Grid, cut, lay_grid


@given(st.integers(16, 120), st.integers(0, 700))
def test_whole_squares_cover_the_scan_and_each_holds_its_cell_of_the_map(side, more):
    size = side + more
    grid = Grid((side, size), (side, side))
    starts, edges = grid.boxes[:, 1], np.linspace(0, size, grid.counts[1] + 1)
    assert (starts[0], starts[-1] + side) == (0, size)
    assert (np.diff(starts) <= side).all()
    assert (len(starts) - 1) * side < size
    assert (starts <= edges[:-1] + 1e-9).all()
    assert (starts + side > edges[1:] - 1).all()


def test_the_papers_scan_gives_its_529_sub_images_of_100_px():
    grid = lay_grid((2250, 2250, 1000), (20, 20, 3.5), Settings())
    assert (grid.counts, grid.side) == ((23, 23), (100, 100))


def test_a_sub_image_is_square_in_millimetres():
    grid = lay_grid((100, 400, 9), (40, 10, 3.5), Settings())
    y_um, x_um = np.mgrid[0:4000:40, 0:4000:10]
    assert grid.sample(y_um, 50)[3, :, 0] == pytest.approx(np.arange(2000, 4000, 40))
    assert grid.sample(x_um, 50)[3, 0] == pytest.approx(np.arange(2020, 4000, 40))


def test_a_scan_too_small_or_too_coarse_is_refused():
    with pytest.raises(InputError, match=r"covers 0\.02 × 20 mm"):
        lay_grid((1, 1000, 9), (20, 20, 3.5), Settings())
    with pytest.raises(InputError, match="it needs 16"):
        lay_grid((100, 100, 9), (200, 20, 3.5), Settings())


@pytest.mark.parametrize(
    ("tissue", "valid", "unscanned", "obstacle"),
    [
        (20, 20, 0, ""),
        (10, 5, 0, ""),
        (20, 9, 0, "few_valid_fits"),
        (20, 0, 0, "few_valid_fits"),
        (9, 9, 0, "little_tissue"),
        (1, 1, 0, "background"),
        (0, 0, 20, "not_scanned"),
        (18, 18, 2, "not_scanned"),
    ],
)
def test_what_keeps_a_sub_image_from_a_class(tissue, valid, unscanned, obstacle):
    row = np.arange(20)[:, None].repeat(20, 1)
    view = EnFace(
        (200.0,),
        np.where(row < tissue, 25.0, np.nan)[None],
        np.where(row < valid, np.where(row % 2, 9.0, -1), np.nan)[None],
        np.where(row < tissue, 5, -1),
        row < 20 - unscanned,
        (100, 100),
        False,
        {},
    )
    found = cut(view, Grid((20, 20), (20, 20)), 20, Settings())
    assert found.obstacle.tolist() == [obstacle]
    assert found.pixels[0, 0, 1, :valid, 0].tolist() == ([0, 3] * 10)[:valid]


@pytest.mark.parametrize(
    ("drawn", "tissue_to", "expected"),
    [
        ([("Fat", 0, 30), ("Stroma", 30, 62), ("Tumor", 62, 100)], 100, "malignant"),
        ([("Fat", 0, 40), ("Stroma", 40, 70), ("Tumor", 70, 100)], 100, "adipose"),
        ([("Stroma", 0, 100), ("DCIS", 0, 60)], 100, "malignant"),
        ([("Stroma", 0, 100), ("DCIS", 0, 40)], 100, "benign_dense"),
        ([("Stroma", 0, 55), ("IDC", 0, 40), ("Fat", 55, 100)], 100, "adipose"),
        ([("Stroma", 0, 50), ("Tumor", 50, 100)], 100, "malignant"),
        ([("Fat", 0, 100)], 35, "background"),
        ([("Fat", 0, 40)], 100, "unlabelled"),
        ([("Tumor", 0, 100), ("Ignore*", 0, 70)], 100, "unlabelled"),
    ],
)
def test_a_sub_image_takes_its_largest_class(tmp_path, drawn, tissue_to, expected):
    features = [
        {
            "type": "Feature",
            "geometry": shapely.box(100 + left, 0, 100 + right, 100).__geo_interface__,
            "properties": {"classification": {"name": name}},
        }
        for name, left, right in drawn
    ]
    (tmp_path / "a.geojson").write_text(json.dumps(features))
    grid = Grid((100, 200), (100, 100))
    outlines = labelling.open_outlines(tmp_path / "a.geojson", grid)
    labels = labelling.largest_class(outlines, grid, np.indices(grid.shape)[1] < 100 + tissue_to)
    assert [labelling.LABELS[k] for k in labels] == ["unlabelled", expected]


def test_the_network_sees_values_clipped_at_the_percentiles_and_scaled():
    values = np.append(np.arange(101), [np.nan] * 20).reshape(1, 1, 11, 11)
    pixels = np.concatenate([values, -2 * values], 1).astype(np.float16)
    found = network.fit_normalization(pixels)
    assert found == Normalization(low=(1, -198), high=(99, -2))
    seen = network.network_input(torch.from_numpy(pixels), found, 11)[0].flatten(1)
    assert seen[:, [0, 50, 100, 101]].tolist() == [[0, 0.5, 1, 0], [1, 0.5, 0, 0]]
    assert network.network_input(torch.from_numpy(pixels), found, 224).shape == (1, 2, 224, 224)


def test_augmentation_draws_each_depth_and_symmetry_and_keeps_channels_together():
    one = torch.arange(24.0).reshape(3, 2, 2, 2)
    with seeded(0):
        drawn, _ = network.augment(one.expand(2400, -1, -1, -1, -1), torch.zeros(2400))
    found, counts = drawn.unique(dim=0, return_counts=True)
    turned = [plane.rot90(turns, (1, 2)) for plane in (*one, *one.flip(-1)) for turns in range(4)]
    assert found.tolist() == sorted(each.tolist() for each in turned)
    assert 60 < counts.min() <= counts.max() < 140
