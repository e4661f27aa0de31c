import itertools
from dataclasses import replace

import numpy as np
import pytest
import torch
from PIL import Image

from fastmargin.errors import InputError
from fastmargin.her2.nuclei import Matches, NucleusModel, evaluate_nuclei, fitting, train_nuclei
from fastmargin.her2.nuclei.masks import number_nuclei
from fastmargin.her2.nuclei.matching import matched_numbers
from fastmargin.her2.nuclei.targets import augmented, cropped, targets_of, turned
from fastmargin.learning.placement import seeded
from fastmargin.networks.stardist import Architecture, StarDist
from tests.her2.nuclei.made import dark_disc_model, discs


def boxes():
    labels = np.zeros((65, 65), np.int32)
    labels[10:21, 6:37], labels[21:50, 20:29], labels[40:45, 29:60] = 1, 2, 3
    return labels


def test_rays_end_at_the_edge_of_their_own_nucleus():
    targets = targets_of(boxes(), 4, 2)
    assert targets[14 // 2, 24 // 2].tolist() == pytest.approx([5 / 6, 12.5, 6.5, 18.5, 4.5], 1e-3)
    assert not targets[boxes()[::2, ::2] == 0].any()


@pytest.mark.parametrize("turn", [*itertools.product([False, True], repeat=3)])
def test_turned_targets_are_the_targets_of_the_turned_mask(turn):
    labels, targets = turned(torch.tensor(boxes()), torch.tensor(targets_of(boxes(), 32, 2)), *turn)
    np.testing.assert_array_equal(targets, targets_of(labels.numpy(), 32, 2))


def test_a_random_crop_keeps_its_targets_on_its_pixels():
    pixels = torch.tensor(boxes() > 0).half()[None, ..., None].expand(16, -1, -1, 3)
    targets = torch.tensor(targets_of(boxes(), 32, 2)).expand(16, -1, -1, -1)
    with seeded(0):
        images, wanted = cropped(*augmented(pixels, targets))
    assert torch.equal(images[:, 0, ::2, ::2] > 0.5, wanted[:, 0] > 0)


def test_masks_of_any_values_or_of_black_and_white_give_each_nucleus_a_number():
    _, labels, _ = discs(96, 96)
    assert np.array_equal(number_nuclei(labels * 1000.0), labels)
    assert len(matched_numbers(labels, number_nuclei((labels > 0) * 255))) == labels.max()
    assert number_nuclei(boxes()).max() == 3
    with pytest.raises(InputError, match="background 0"):
        number_nuclei(1 - np.eye(600, k=590))


def test_a_match_needs_half_of_the_union_and_counts_once():
    drawn = np.array([[1, 1, 1, 1, 2, 2, 2, 2, 0, 3, 3, 3]])
    found = np.array([[1, 1, 2, 2, 0, 0, 3, 3, 3, 4, 4, 0]])
    assert matched_numbers(drawn, found).tolist() == [1, 4]
    assert Matches(1, drawn=3, found=4, matched=2).f1 == pytest.approx(4 / 7)


def test_a_perfect_model_matches_every_nucleus(mask_table):
    assert evaluate_nuclei(mask_table, dark_disc_model()) == Matches(4, 36, 36, 36)


def test_a_small_network_learns_discs_and_finds_those_left_out(mask_table, tmp_path):
    with seeded(0):
        fitting.initialize(network := StarDist(Architecture(depth=1, base=8, features=16)))
    start = NucleusModel.of_network("small", network, 0.5, 0.3)
    assert evaluate_nuclei(mask_table, start).f1 < 0.1
    model = train_nuclei(
        mask_table,
        weights=start,
        epochs=30,
        crop_px=48,
        learning_rate=0.01,
        batch_size=2,
        pixel_size_um=0.5,
    )
    assert (model.training.images, model.training.test.images) == (2, 1)
    assert model.training.test.f1 > 0.9
    model.save(tmp_path / "model.fmm")
    assert NucleusModel.load(tmp_path / "model.fmm") == model
    assert model.pixel_size_um == 0.5
    with pytest.raises(InputError, match="--model-pixel-um"):
        evaluate_nuclei(mask_table, replace(model, pixel_size_um=None), pixel_size_um=0.5)


def test_images_of_two_magnifications_are_refused(mask_table):
    Image.fromarray(discs(96, 96, 1)[0]).save(mask_table.with_name("1.png"), dpi=(50_800, 50_800))
    with pytest.raises(InputError, match="one magnification"):
        train_nuclei(mask_table)


def test_a_smoothed_mask_is_refused():
    mask = Image.fromarray(((discs(96, 96)[1] > 0) * 255).astype(np.uint8))
    with pytest.raises(InputError, match="specks"):
        number_nuclei(np.array(mask.resize((130, 130))))


def test_every_bad_mask_is_named_before_training(mask_table):
    Image.new("L", (96, 90)).save(mask_table.with_name("1-mask.png"))
    mask_table.with_name("3-mask.png").unlink()
    with pytest.raises(InputError, match=r"(?s)2 problems.*96 × 90.*3-mask"):
        train_nuclei(mask_table)


def test_too_few_patients_are_refused(mask_table):
    mask_table.write_text(mask_table.read_text().replace("P2", "P0").replace("P3", "P1"))
    with pytest.raises(InputError, match="needs 3 patients, and there are 2"):
        train_nuclei(mask_table)
