import dataclasses

import numpy as np
import pytest
import scipy.io
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

import fastmargin as fm
from fastmargin.dce import enhancement, preparing
from fastmargin.dce.augmentation import augment
from fastmargin.dce.safeguards import doubt_of_case
from fastmargin.dce.settings import Settings
from fastmargin.dce.subtraction import standardised
from fastmargin.dce.synthetic import synthetic_study
from fastmargin.io.mri import Grid, Volumes
from fastmargin.learning.placement import seeded
from tests.dce.studies import write_itk

HOW = fm.dce.Preparation(slices=6)


def test_each_subtraction_is_standardised_and_clipped_as_a_whole(study):
    volumes, slices = study.phases[1:] - study.phases[0].astype(float), np.array([2, 7])
    for found, volume in zip(
        standardised(study.phases, slices, 1, 2).swapaxes(0, 1), volumes, strict=True
    ):
        scores = (volume - volume.mean()) / volume.std()
        expected = scores.clip(*np.percentile(scores, (1, 99)))[slices]
        np.testing.assert_allclose(found, expected, atol=0.02)


@given(st.integers(0, 99), st.floats(0, 25), st.sampled_from([2, 60_000]))
def test_the_clip_is_at_the_exact_ranks_whatever_the_ties(seed, percent, levels):
    phases = np.random.default_rng(seed).integers(0, levels, (2, 9, 4, 5), np.uint16)
    volume = phases[1] - phases[0].astype(float)
    rank = int(percent / 100 * (volume.size - 1))
    clipped = volume.clip(*np.sort(volume, None)[[rank, -1 - rank]])
    found = standardised(phases, np.arange(9), percent, 1)[:, 0]
    np.testing.assert_allclose(found, (clipped - volume.mean()) / volume.std(), atol=1e-5)


def doubt(case):
    return doubt_of_case(fm.dce.prepare_case(case, HOW), Settings())


@pytest.mark.parametrize("label", ["pure", "upgraded"])
def test_a_mask_8_mm_off_is_doubted_but_not_one_that_is_loose_or_2_mm_off(case_of, label):
    good = synthetic_study(label)
    for mask in (np.roll(good.mask, 1, 1), ndimage.binary_dilation(good.mask)):
        assert doubt(case_of(good.phases, mask, good.grid)) is None
    for shift, axis in ((4, 1), (-4, 2), (3, 0)):
        moved = np.roll(good.mask, shift, axis)
        assert doubt(case_of(good.phases, moved, good.grid)) in (
            "misplaced_region",
            "no_enhancement",
        )


def test_a_lost_first_phase_is_doubted_though_the_lesion_goes_on_enhancing(case_of):
    good = synthetic_study("pure")
    lost, moved = good.phases[[1, 2, 3, 3]], [good.phases[0], *np.roll(good.phases[1:], 1, 3)]
    assert doubt(case_of(lost, good.mask, good.grid)) == "no_baseline"
    assert doubt(case_of(lost, None, good.grid, side="left", centre_slice=12)) == "no_baseline"
    assert doubt(case_of(np.array(moved), good.mask, good.grid)) is None


def test_a_real_slice_shows_a_lost_first_phase_and_a_mask_8_mm_off(shared):
    """The file has no geometry and no mask, so it is given 1.33 mm and a threshold."""
    times = scipy.io.loadmat(shared / "data/dce_dcemrijl_invivo/invivo.mat")["DCEdata"][:, None]
    grid = Grid((1, 192, 192), np.diag([5, 1.33, 1.33])[:, ::-1], np.zeros(3))
    whole, lost = (Volumes(tuple(times[start::6][:4]), grid) for start in (0, 6))
    assert enhancement.survey(whole).washout < 0.15 < 0.5 < enhancement.survey(lost).washout
    rise = ndimage.gaussian_filter(times[10] - times[0], 1)
    parts, _ = ndimage.label(rise > rise[0, 104, 97] / 2)
    masks = [np.roll(parts == parts[0, 104, 97], px, 2) for px in (0, 6)]
    boxes = [ndimage.find_objects(mask.astype(int))[0] for mask in masks]
    right, off = (enhancement.offset_mm(whole, *each, 1) for each in zip(masks, boxes, strict=True))
    assert right == 0 < 4 < off


def test_the_region_is_the_box_round_the_lesion_and_5_mm(study, case_of):
    case = fm.dce.prepare_case(case_of(), HOW)
    grown = ndimage.distance_transform_edt(~study.mask, study.grid.spacing_mm) <= 5
    ((_, rows, columns),) = ndimage.find_objects(grown.astype(int))
    assert case.facts.region_box == (rows.start, columns.start, rows.stop, columns.stop)
    assert case.facts.lesion.volume_ml == pytest.approx(study.mask.sum() * 0.025)
    assert case.region[:, 0][case.outline].mean() > 1 + case.region[:, 0][~case.outline].mean()


def test_the_quarter_is_the_front_of_the_patients_side(study, case_of):
    case = fm.dce.prepare_case(case_of(), HOW)
    assert study.grid.position_mm(np.argwhere(study.mask))[:, 0].min() > 0  # +x is the left
    assert (case.facts.side, case.facts.quarter_box) == ("left", (0, 48, 42, 96))
    x, y = (case.boxes[3, :2] * 128).astype(int)
    assert case.quarter[3, 0, y, x] > 1 + case.opposite[0, y, 127 - x]


def test_the_defaults_give_the_papers_shapes(cases_table):
    case = fm.dce.prepare(cases_table)[0]
    assert case.input_for("detection-transfer").shape == (20, 3, 128, 128)
    assert case.input_for("rrcnn").shape == (20, 3, 64, 64)


def test_the_per_slice_network_takes_lesion_beyond_the_sequence(study, case_of):
    case = fm.dce.prepare_case(case_of(), fm.dce.Preparation(slices=1))
    large = np.flatnonzero(study.mask.sum((1, 2)) > 25) + 1
    assert len(large) > 1
    assert case.slices_for("cnn") == large.tolist()


def test_a_side_and_a_centre_give_the_quarters_that_the_mask_gives(case_of):
    masked = fm.dce.prepare_case(case_of(), HOW)
    for name in ("centre_slice", "centre_mm"):
        case = case_of(mask=None, side="left", **{name: getattr(masked.facts, name)})
        np.testing.assert_array_equal(fm.dce.prepare_case(case, HOW).quarter, masked.quarter)
    at_the_end = fm.dce.prepare_case(case_of(mask=None, side="left", centre_slice=12), HOW)
    assert at_the_end.facts.sequence == (7, 8, 9, 10, 11, 12)


@pytest.mark.parametrize(
    ("where", "cause"),
    [
        ({"side": "right"}, "the mask is on the left"),
        ({"centre_slice": 12}, "where the mask is empty"),
        ({"mask": None, "side": "left", "centre_mm": 99}, "outside its slices"),
        ({"mask": None, "side": "left"}, "not located"),
        ({"series": 5}, "a list of numbers"),
        ({"mask": np.ones((12, 64, 96), bool)}, "both sides"),
    ],
)
def test_a_lesion_that_is_not_where_it_is_said_to_be_is_refused(case_of, where, cause):
    with pytest.raises(fm.InputError, match=cause):
        fm.dce.prepare_case(case_of(**where), HOW)


def test_without_a_mask_a_second_phase_before_contrast_shows_no_enhancement(study, case_of):
    where = {"side": "left", "centre_slice": int(study.mask.sum((1, 2)).argmax()) + 1}
    prompt, late = (
        fm.dce.prepare_case(case_of(study.phases[order], None, **where), HOW).enhancement[0].max()
        for order in ([0, 1, 2, 3], [0, 0, 1, 2])
    )
    assert late < 0.3 < prompt


@pytest.mark.parametrize("shift", [(0, 1, 0), (0, -2, 0), (0, 0, 2), (1, 0, 0)])
def test_a_small_movement_is_not_taken_for_enhancement(study, case_of, shift):
    before = study.phases[0]
    phases = np.stack([before, *[ndimage.shift(before, shift, order=0, mode="nearest")] * 3])
    case = fm.dce.prepare_case(case_of(phases, None, side="left", centre_slice=6), HOW)
    assert case.enhancement.max() < 0.1


@pytest.mark.parametrize(("columns", "shift_mm"), [(64, 32), (96, 90), (96, -90)])
def test_a_study_of_one_breast_is_not_halved_into_two(study, case_of, columns, shift_mm):
    origin = study.grid.origin_mm + np.array([shift_mm, 0, 0])
    grid = dataclasses.replace(study.grid, origin_mm=origin)
    case = case_of(study.phases[..., -columns:], study.mask[..., -columns:], grid)
    with pytest.raises(fm.InputError, match="must cover both breasts"):
        fm.dce.prepare_case(case, HOW)


def test_subtractions_are_not_taken_for_phases(study, case_of):
    phases = np.concatenate([study.phases[:1], study.phases[1:] - study.phases[0]])
    with pytest.raises(fm.InputError, match="phase 2 has negative signal"):
        fm.dce.prepare_case(case_of(phases), HOW)


@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_too_few_slices_and_nan_are_refused(study, case_of, value):
    case = case_of()
    with pytest.raises(fm.InputError, match="12 slices, and a sequence takes 20"):
        fm.dce.prepare_case(case)
    phases = study.phases.astype(np.float32)
    phases[::2, 0, 0, 0] = value
    source = write_itk(case.study.with_suffix(".nrrd"), phases, study.grid)
    with pytest.raises(fm.InputError, match="NaN"):
        fm.dce.prepare_case(dataclasses.replace(case, study=source), HOW)


def test_the_cache_serves_a_case_until_a_file_or_a_setting_changes(
    tmp_path, study, case_of, monkeypatch
):
    calls, prepare_case = [], preparing.prepare_case
    monkeypatch.setattr(preparing, "prepare_case", lambda *a: calls.append(a) or prepare_case(*a))
    (table := tmp_path / "cases.csv").write_text("file,mask\nstudy.nii,mask.nii\n")

    def prepared(slices=6, **changed):
        case_of(**changed)
        return fm.dce.prepare(table, cache=tmp_path / "cache", slices=slices)[0]

    first, again = prepared(), prepared()
    assert len(calls) == 1
    np.testing.assert_equal(vars(again), vars(first))
    prepared(slices=5), prepared(mask=np.roll(study.mask, 1, 1)), prepared(phases=study.phases + 1)
    assert len(calls) == 4


def test_augmentation_moves_a_sequence_and_its_box_together():
    images = torch.zeros(64, 2, 3, 40, 40)
    images[..., 10:14, 22:30] = 1
    boxes = torch.tensor([26, 12, 8, 4.0]).expand(64, 4) / 40
    with seeded(0):
        moved, targets = augment(images, boxes, noise=0)
        noisy, _ = augment(0 * images, boxes, noise=0.1)
    assert torch.equal(moved[:, 0], moved[:, 1])
    centres = [np.add(ndimage.center_of_mass(each[0, 0].numpy()), 0.5)[::-1] for each in moved]
    np.testing.assert_allclose(40 * targets[:, :2], centres, atol=0.1)
    x, y = (40 * targets[:, :2] - 20).T
    turns = (torch.atan2(y.abs(), x.abs()).rad2deg() - np.degrees(np.arctan2(8, 6))).abs()
    assert 16 < (turns > 0.01).sum() < 48
    assert ((turns < 0.01) | ((turns > 9.99) & (turns < 30.01))).all()
    assert len(set(zip((x > 0).tolist(), (y > 0).tolist(), strict=True))) == 4
    assert set(noisy.flatten(1).std(1).mul(100).round().tolist()) == {0, 10}
