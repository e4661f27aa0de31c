import dataclasses
import json

import numpy as np
import pytest
import torch

import fastmargin as fm
from fastmargin.oct import phantoms
from fastmargin.oct.tissue import network, synthetic
from fastmargin.oct.tissue.settings import CLASSES
from fastmargin.oct.tissue.sub_images import Grid
from fastmargin.report import oct as report

DRAWN = {
    synthetic.ADIPOSE: "adipose",
    synthetic.BENIGN_DENSE: "benign_dense",
    synthetic.MALIGNANT: "malignant",
}


def agreement(result, mask):
    """Among sub-images that are of one class throughout."""
    found = result.sub_images
    cells = Grid(mask.shape, (found.height[0, 0], found.width[0, 0])).sample(mask, 20)
    pure = (cells.min((1, 2)) == cells.max((1, 2))) & cells.all((1, 2))
    assert len(set(cells[pure, 0, 0])) == 3
    return np.mean(found.label.ravel()[pure] == [DRAWN[k] for k in cells[pure, 0, 0]])


def test_it_maps_an_unseen_specimen(oct_result, unseen):
    found = oct_result.sub_images
    assert agreement(oct_result, unseen[1]) > 0.9
    assert found.label.shape == (9, 11)
    assert found.label[0, 0] == "background"
    has_class = np.isin(found.label, CLASSES)
    assert found.probabilities[has_class].sum(1) == pytest.approx(1)
    assert np.isnan(found.probabilities[~has_class]).all()
    assert ((found.reason != "") == (found.label == "indeterminate")).all()
    drawn_mm2 = (unseen[1] > 0).sum() * 0.025**2
    assert sum(oct_result.areas_mm2.values()) == pytest.approx(drawn_mm2, rel=0.1)


def test_a_result_is_strict_json_and_says_that_its_model_is_synthetic(oct_result, oct_model):
    plain = json.loads(json.dumps(oct_result.to_dict(), allow_nan=False))
    assert plain["provenance"]["synthetic"] is True
    assert plain["provenance"]["model"] == oct_model.fingerprint
    assert plain["sub_images"]["probabilities"][0][0] == [None] * 3
    assert sum(plain["counts"].values()) == 99


@pytest.mark.parametrize(("precision", "tolerance"), [("fp32", 1e-4), ("auto", 0.05)])
def test_the_engine_gives_what_the_trained_network_gives(oct_model, precision, tolerance):
    pixels = (np.random.default_rng(0).random((9, 2, 20, 20)) * [[[35]], [[3]]]).astype("f2")
    pixels[0, :, :5] = np.nan
    images = network.network_input(torch.from_numpy(pixels), oct_model.normalization, 32)
    expected = network.trained_network(oct_model)(images).softmax(1).numpy()
    with fm.oct.Classifier(oct_model, precision=precision, threads=2) as classifier:
        assert classifier.probabilities(pixels) == pytest.approx(expected, abs=tolerance)
        for bad in (pixels * np.nan, pixels[0], pixels[:, :1]):
            with pytest.raises(fm.InputError, match="sub-image"):
                classifier.probabilities(bad)


def test_a_file_a_gain_and_the_scale_change_nothing(oct_classifier, oct_result, unseen, tmp_path):
    linear = 10 ** (unseen[0] / np.float32(10) + 3)
    np.save(tmp_path / "a.npy", linear.transpose(0, 2, 1))
    reading = {"voxel_um": synthetic.VOXEL_UM, "scale": "linear", "axes": "yzx"}
    found = oct_classifier.classify(tmp_path / "a.npy", **reading)
    assert found.sub_images.probabilities == pytest.approx(
        oct_result.sub_images.probabilities, abs=0.01, nan_ok=True
    )
    assert found.provenance.source == str(tmp_path / "a.npy")


def test_a_slightly_other_spacing_is_resampled(oct_classifier):
    voxel_um = (23, 27, 7.3)
    volume, mask = synthetic.synthetic_specimen((176, 150), voxel_um=voxel_um, seed=41)
    result = oct_classifier.classify(volume, voxel_um=voxel_um, scale="db")
    assert (result.sub_images.height[0, 0], result.sub_images.width[0, 0]) == (22, 19)
    assert agreement(result, mask) > 0.9


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"voxel_um": (20, 25, 7)}, "its voxels are 20 × 25 × 7 µm, but .* are 25 × 25 × 7"),
        ({"voxel_um": (25, 25, 3.5)}, "More than 10% apart"),
        ({"calibration": fm.oct.Calibration(focus_um=300, rayleigh_um=500)}, "not calibrated"),
        ({"scale": "linear"}, "as decibels do"),
        ({"method": "fixed"}, "no setting 'method'"),
        ({"voxel_um": None}, "voxel_um"),
    ],
)
def test_a_volume_taken_otherwise_is_refused(oct_classifier, unseen, reading, change, message):
    with pytest.raises(fm.InputError, match=message):
        oct_classifier.classify(unseen[0], **reading | change)


def test_a_calibrated_model_needs_a_calibration_unless_it_sees_only_oct(oct_model):
    plain, settings = oct_model.scanner, oct_model.settings
    calibrated = dataclasses.replace(plain, calibrated=True)
    with pytest.raises(fm.InputError, match="give its calibration"):
        plain.require_like(calibrated, settings, "they")
    plain.require_like(calibrated, dataclasses.replace(settings, inputs="oct"), "they")


def test_a_volume_with_its_noise_cut_away_is_refused(oct_classifier):
    volume = phantoms.layers((40, 40, 96), [(32, 1e4)]) * np.exp(-np.arange(96) / 30)
    with pytest.raises(fm.InputError, match="this one shows none"):
        oct_classifier.classify(volume, voxel_um=synthetic.VOXEL_UM)


@pytest.mark.parametrize(
    ("mu", "snr_db", "reason"),
    [(25, 30, "few_valid_fits"), (3, 55, "unlike_training"), (0.5, 9, None)],
)
def test_tissue_that_cannot_be_judged_has_no_class(oct_classifier, mu, snr_db, reason):
    mu = phantoms.layers((40, 40, 96), [(32, mu)])
    volume = phantoms.speckled_volume(mu, voxel_um=synthetic.VOXEL_UM, snr_db=snr_db)
    result = oct_classifier.classify(volume, voxel_um=synthetic.VOXEL_UM)
    assert result.coverage == 0
    assert "NOTHING CLASSIFIED" in report.summarize(result)
    if reason:
        assert (result.sub_images.label == "indeterminate").all()
        assert (result.sub_images.reason == reason).all()


def test_where_much_is_unlike_the_training_data_the_rest_is_not_trusted(oct_classifier):
    ends = oct_classifier.model.normalization
    pixels = np.full((8, 2, 20, 20), np.mean([ends.low, ends.high], 0)[:, None, None], "f2")
    pixels[:2, 0] = ends.high[0] + 1
    assert oct_classifier.unlike_training(pixels).tolist() == [True] * 2 + [False] * 6
    pixels[2, 1] = ends.high[1] + 1
    assert oct_classifier.unlike_training(pixels).all()


def test_a_signal_that_rises_with_depth_has_no_class_though_some_did_in_training(oct_model):
    ends = dataclasses.replace(oct_model.normalization, low=(0.0, 0.0))
    model = dataclasses.replace(oct_model, normalization=ends)
    mu = phantoms.layers((40, 40, 240), [(40, 5)])
    upside_down = phantoms.speckled_volume(mu, voxel_um=synthetic.VOXEL_UM)[..., ::-1]
    options = {"voxel_um": synthetic.VOXEL_UM, "noise_db": 0, "precision": "fp32"}
    result = fm.oct.classify(upside_down, model, **options)
    assert (result.sub_images.reason == "unlike_training").all()


def test_a_gap_in_the_scan_is_indeterminate_and_not_background(oct_classifier, unseen, reading):
    volume = unseen[0].astype(np.float32)
    volume[60:120, 60:120] = np.nan
    found = oct_classifier.classify(volume, **reading).sub_images
    assert (found.label[4, 4], found.reason[4, 4]) == ("indeterminate", "not_scanned")


def test_a_network_that_overflows_is_an_error(oct_classifier, unseen, reading, monkeypatch):
    monkeypatch.setattr(oct_classifier._last.bias, "data", torch.tensor([np.nan, 0, 0]))
    with pytest.raises(fm.ComputeError, match="not finite"):
        oct_classifier.classify(unseen[0], **reading)
