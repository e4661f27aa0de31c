import json
import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fastmargin import ComputeError
from fastmargin.duv import Settings
from tests import twins
from tests.results import result_of

LEFT_IS_HIDDEN = np.tile(np.float32([0, 0, 0, 0, 1, 1, 1]), (7, 1))


def row(malignant, total):
    return "M" * malignant + "b" * (total - malignant)


@pytest.mark.parametrize(
    ("drawing", "label", "reason"),
    [
        (row(0, 20), "benign", None),
        (row(3, 20), "benign", None),  # exactly q
        (row(4, 20), "malignant", None),
        ("hhhh", "benign", None),
        ("....", "indeterminate", "no_tissue"),
        ("~~~~", "indeterminate", "no_tissue"),
        ("b~~", "indeterminate", "low_coverage"),
        ("b" * 7 + "~" * 10, "benign", None),  # exactly half
        ("M~~", "malignant", None),
        (row(8, 100), "benign", None),
        (row(9, 100), "indeterminate", "focus"),
        (row(84, 560), "indeterminate", "focus"),
    ],
)
def test_labels_and_reasons(drawing, label, reason):
    result = result_of(drawing)
    assert (result.label, result.reason) == (label, reason)


def test_a_tumour_that_the_map_hides_is_not_benign():
    result = result_of(row(10, 30), heat=LEFT_IS_HIDDEN)
    assert (result.score, result.reason, result.foci[0].size) == (0, "focus", 10)


@pytest.mark.parametrize(("drawing", "reason"), [("MMMbb", "focus"), ("MMbb", None)])
def test_a_small_specimen_that_is_mostly_one_hidden_focus_is_not_benign(drawing, reason):
    result = result_of(drawing + "." * 6, heat=LEFT_IS_HIDDEN)
    assert (result.score, result.reason) == (0, reason)


def test_foci_join_across_corners_and_come_largest_first():
    result = result_of("Mbbbb bbbMb bbMbM bbbbb", pixel_size_um=2.5)
    large, small = result.foci
    assert (large.size, large.x, large.y, large.width, large.height) == (3, 800, 400, 1200, 800)
    assert (large.patches, small.patches) == ((8, 12, 14), (0,))
    assert large.area_mm2 == pytest.approx(3)


@pytest.mark.parametrize("level", [0, 3.5])
def test_a_flat_map_gives_every_patch_weight_one_and_says_so(level):
    result = result_of("MMbb", heat=np.full((7, 7), level, np.float32))
    assert result.importance_flat
    assert (result.patches.importance == 1).all()
    assert result.score == 0.5


@pytest.mark.parametrize("bad", [np.nan, np.inf])
def test_a_value_that_is_not_finite_gives_no_verdict(bad):
    heat = LEFT_IS_HIDDEN.copy()
    heat[6, 6] = bad
    with pytest.raises(ComputeError, match="importance map"):
        result_of("bb", heat=heat)
    with pytest.raises(ComputeError, match="no probability"):
        result_of("bb", probability=np.float32([[0.1, bad]]))


def test_no_tissue_scores_nan_and_null():
    result = result_of("..")
    assert math.isnan(result.score)
    assert json.loads(json.dumps(result.to_dict(), allow_nan=False))["score"] is None


def test_the_models_settings_decide():
    assert result_of("hhbb", Settings(patch_threshold=0.4)).label == "malignant"
    assert result_of("MMbb", Settings(score_threshold=0.5, focus_patches=2)).reason == "focus"
    assert result_of("bb~", Settings(min_coverage=0.9)).reason == "low_coverage"


@given(
    st.lists(st.text("Mb.~", min_size=6, max_size=6), min_size=1, max_size=6), st.integers(0, 99)
)
def test_the_score_is_the_papers_and_foci_hold_every_malignant_patch(rows, seed):
    heat = np.random.default_rng(seed).random((7, 7), np.float32)
    result = result_of(" ".join(rows), heat=heat, patch_size=20)
    cells = np.array([list(text) for text in rows])
    importance = twins.region_means((heat - heat.min()) / np.ptp(heat), (20 * len(rows), 120), 20)
    if valid := np.isin(cells, ["M", "b"]).sum():
        assert result.score == ((cells == "M") & (importance >= 0.25)).sum() / valid
    in_foci = sorted(index for focus in result.foci for index in focus.patches)
    assert in_foci == np.flatnonzero(result.patches.malignant).tolist()
    assert (result.label == "malignant") == (result.score > result.threshold)
