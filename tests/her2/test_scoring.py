import dataclasses
import itertools
import json

import numpy as np
import pytest
import safetensors.torch
import tifffile
import torch
from hypothesis import given
from hypothesis import strategies as st

import fastmargin as fm
from fastmargin.her2 import network, tiles
from fastmargin.her2.settings import Settings
from fastmargin.her2.synthetic import PIXEL_UM, synthetic_slide, synthetic_tile
from fastmargin.io.slides import Band, open_slide
from fastmargin.ops.gather import resized_rgb
from tests.her2.stains import as_dab, tinted


def test_each_tile_lands_in_its_place_and_glass_is_skipped(scorer):
    slide = synthetic_slide((".3.", "033"))
    result = scorer.score(slide, pixel_size_um=PIXEL_UM)
    assert result.scored.tolist() == [[False, True, False], [True, True, True]]
    assert np.isnan(result.tile_probabilities[~result.scored]).all()
    assert result.tile_classes[0, 0] == -1
    assert result.tile_classes[1, 0] <= 1 < result.tile_classes[1, 1]
    alone = scorer.score(slide[256:, :256], pixel_size_um=PIXEL_UM)
    np.testing.assert_allclose(
        result.tile_probabilities[1, 0], alone.tile_probabilities[0, 0], atol=1e-5
    )
    assert result.tissue_mm2 == pytest.approx(4 * 0.47104**2, rel=0.01)
    assert sum(result.shares.values()) == pytest.approx(1)


def test_glass_at_the_edge_is_not_credited_with_the_tissue_that_its_tile_reaches_back_over(scorer):
    slide = synthetic_slide(("03.", "00.", "..."))
    cut, whole = (scorer.score(s, pixel_size_um=PIXEL_UM) for s in (slide[:600, :640], slide))
    assert cut.scored.tolist() == whole.scored.tolist()
    assert cut.shares == pytest.approx(whole.shares)


def with_classes(scorer, classes):
    """The result of a slide whose tiles are all tissue, and of these classes."""
    layout = tiles.Layout(fm.ops.Grid(*(np.arange(n + 1) * 256 for n in classes.shape)), 256)
    return dataclasses.replace(
        scorer.score(synthetic_tile(0, 0), pixel_size_um=PIXEL_UM),
        layout=layout,
        tissue=np.ones(classes.shape),
        tile_probabilities=np.eye(4, dtype=np.float32)[classes],
    )


@pytest.mark.parametrize(
    ("most", "where", "rest", "score", "said"),
    [
        (0, np.s_[:2, :4], 3, "0", "Tiles above 0: 8 of 3+"),
        (0, np.s_[0, 0], 3, "0", "under 1% is 3+"),
        (0, np.s_[:3, :3], 3, None, "mostly 0, but 2% of the tissue is in tiles of"),
        (1, np.s_[::5, ::2], 2, None, "10% of the tissue is in tiles of 2+ or 3+"),
        (0, np.s_[:8], 1, "0", "Tiles above 0: 160 of 1+"),
        (2, np.s_[:8], 3, "2+", "Tiles above 2+: 160 of 3+"),
    ],
)
def test_high_tiles_are_never_averaged_away(scorer, most, where, rest, score, said):
    classes = np.full((20, 20), most)
    classes[where] = rest
    result = with_classes(scorer, classes)
    saved = result.to_dict()
    assert (saved["label"], saved["reason"]) == (
        score or "indeterminate",
        None if score else "mixed",
    )
    assert (saved["most_probable"], saved["highest"]) == (
        result.classes[most],
        result.classes[rest],
    )
    assert said in fm.report.her2.summarize(result)


@pytest.mark.parametrize("colour", [(30, 60, 160), (40, 130, 90), (165, 172, 205), (150,) * 3])
def test_ink_haematoxylin_alone_and_gray_have_no_score(scorer, colour):
    result = scorer.score(tinted(synthetic_tile(2, 0), colour), pixel_size_um=PIXEL_UM)
    assert (result.label, result.reason) == ("indeterminate", "no_tissue")


@pytest.mark.parametrize("colour", [(200, 30, 40), (230, 40, 160), (120, 40, 160)])
def test_a_stroke_of_red_or_violet_ink_is_no_tissue(scorer, colour):
    rng, slide = np.random.default_rng(0), synthetic_slide(("3.",))
    depth = np.sin(np.linspace(0, np.pi, 256))[:, None, None] * rng.uniform(0.7, 1.3, (256, 1))
    slide[:, 256:] = 244 * (np.array(colour) / 255) ** depth + rng.uniform(-3, 3, (256, 256, 3))
    assert scorer.score(slide, pixel_size_um=PIXEL_UM).scored.tolist() == [[True, False]]


def test_swapped_red_and_blue_are_refused(scorer):
    with pytest.raises(fm.InputError, match="red and blue are swapped"):
        scorer.score(synthetic_slide(("23",))[..., ::-1], pixel_size_um=PIXEL_UM)


def test_ihc_is_refused_though_its_counterstain_is_purple_but_a_brown_rim_is_not(scorer):
    slide = synthetic_slide(("000",))
    slide[:12] = as_dab(slide[:12])
    assert scorer.score(slide, pixel_size_um=PIXEL_UM).scored.all()
    slide[:, 512:] = as_dab(slide[:, 512:])
    with pytest.raises(fm.InputError, match="as in IHC"):
        scorer.score(slide, pixel_size_um=PIXEL_UM)


def test_files_depths_orders_and_magnifications_agree(scorer, tmp_path):
    slide = synthetic_slide(("03", "12", "3."))[:700, :500]
    tifffile.imwrite(tmp_path / "a.tif", slide, tile=(64, 64), photometric="rgb")
    expected = scorer.score(slide, pixel_size_um=PIXEL_UM)
    for image, reading, tolerance in (
        (tmp_path / "a.tif", {}, 1e-6),
        (slide[..., ::-1], {"channel_order": "bgr"}, 1e-6),
        (torch.from_numpy(slide.astype(np.uint16) * 257), {}, 1e-2),
        (slide.repeat(4, 0).repeat(4, 1), {"pixel_size_um": 0.46}, 5e-2),
    ):
        found = scorer.score(image, **{"pixel_size_um": PIXEL_UM, **reading})
        np.testing.assert_allclose(
            found.tile_probabilities, expected.tile_probabilities, atol=tolerance
        )
    assert found.layout.side_px == 1024
    np.testing.assert_array_equal(found.preview, slide.repeat(2, 0).repeat(2, 1))


@given(st.integers(38, 200), st.integers(38, 200), st.integers(1, 3))
def test_tiles_are_of_one_size_and_cover_the_slide_however_it_is_banded(height, width, span):
    pixels = np.random.default_rng(0).integers(0, 256, (height, width, 3), np.uint8)
    slide = open_slide(pixels)
    layout = tiles.lay_tiles(slide, None, Settings(tile_px=40))
    cuts = [*layout.cells.y_edges[:-1:span], height]
    slide.bands = lambda *_: (Band(a, pixels[a:b]) for a, b in itertools.pairwise(cuts))
    covered = np.zeros((height, width), bool)
    for row, strip in tiles.strips(slide, layout, 1):
        np.testing.assert_array_equal(strip, pixels[layout.rows(row)])
        for col in range(layout.cells.shape[1]):
            tile = covered[layout.rows(row), layout.columns(col)]
            assert 38 <= min(tile.shape) <= max(tile.shape) <= 42
            tile[:] = True
    assert covered.all()


@pytest.mark.parametrize(
    "colour", [(255,) * 3, (0,) * 3, (190,) * 3, (215, 210, 190), (222, 210, 228)]
)
def test_a_blank_slide_has_no_score(scorer, colour):
    grain = np.random.default_rng(0).normal(0, 4, (300, 600, 3))
    result = scorer.score((grain + colour).clip(0, 255).astype(np.uint8), pixel_size_um=PIXEL_UM)
    saved = json.loads(json.dumps(result.to_dict(), allow_nan=False))
    assert (saved["label"], saved["reason"]) == ("indeterminate", "no_tissue")
    assert set(saved["probabilities"].values()) == set(saved["shares"].values()) == {None}
    assert "INDETERMINATE (no_tissue)" in fm.report.her2.summarize(result)


@pytest.mark.parametrize(
    ("size_um", "cause"), [(None, "pixel size is unknown"), (0.46, "smaller"), (50, "too coarse")]
)
def test_an_unknown_or_unfit_scale_is_refused(scorer, size_um, cause):
    with pytest.raises(fm.InputError, match=cause):
        scorer.score(synthetic_tile(0, 0), pixel_size_um=size_um)


def test_a_cut_file_and_a_broken_network_give_no_score(scorer, her2_model, her2_table, tmp_path):
    data = next(her2_table.parent.glob("*/*.png")).read_bytes()
    (tmp_path / "cut.png").write_bytes(data[: len(data) // 2])
    with pytest.raises(fm.InputError, match=r"cut\.png"):
        scorer.score(tmp_path / "cut.png")
    weights = safetensors.torch.load(her2_model.weights)
    weights["head.1.bias"][0] = torch.nan
    broken = dataclasses.replace(her2_model, weights=safetensors.torch.save(weights))
    with pytest.raises(fm.ComputeError, match="not finite"):
        fm.her2.score(synthetic_tile(0, 0), broken, pixel_size_um=PIXEL_UM)


def test_the_engine_gives_what_the_plain_network_does(scorer, her2_model):
    pixels = np.stack([synthetic_tile(score, 5)[:48, :48] for score in range(4)])
    images = network.normalize(torch.from_numpy(pixels), her2_model.settings).permute(0, 3, 1, 2)
    expected = network.trained_network(her2_model)(images).softmax(1)
    np.testing.assert_allclose(scorer.probabilities(pixels), expected, atol=1e-4)


def test_real_h_and_e_counts_as_tissue_and_is_told_from_its_swap(shared):
    for path in [*shared.glob("data/ucsb_breast/*.jpg"), *shared.glob("data/monuseg/images/*")]:
        with open_slide(path) as slide:
            pixels = np.vstack([band.pixels for band in slide.bands([0, slide.height], 1)])
        right, wrong = (
            tiles.Tile.of(0, 0, resized_rgb(pixels, (299, 299), order, 1))
            for order in ("rgb", "bgr")
        )
        assert right.swapped == 0
        assert min(right.tissue, wrong.swapped) > 0.25


def test_a_close_mean_of_sure_tiles_is_scored_again_in_fp32(her2_model, monkeypatch):
    monkeypatch.setattr(fm.her2.Scorer, "slack", 0.1)
    with fm.her2.Scorer(her2_model, "cpu") as warm:
        sure = np.float32([[0, 0, 0, 1], [0, 0, 1, 0]]) * 0.96 + 0.01
        monkeypatch.setattr(warm, "_head", lambda x: torch.tensor(sure).log()[[0, 1, 0][: len(x)]])
        tied, led = (
            warm.score(synthetic_slide((s,)), pixel_size_um=PIXEL_UM) for s in ("33", "333")
        )
    assert (tied.rechecked, led.rechecked) == (2, 0)
