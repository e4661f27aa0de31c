import dataclasses

import numpy as np
import pytest
from PIL import Image

import fastmargin as fm
from fastmargin.duv import classifier as classifying
from fastmargin.duv.doubt import Predictor, doubtful_cells
from fastmargin.learning.tree_directions import directions
from fastmargin.learning.trees import Trees, fit_trees
from tests.results import evidence_of, result_of


def test_the_bounds_hold_what_rounding_could_give_even_where_trees_are_sure():
    random = np.random.default_rng(0)
    features = random.uniform(1, 2, (2000, 3)).astype(np.float32)
    features[:, 2] = 1
    fitted = fit_trees(features, (features[:, 0] > 1.4) & (features[:, 1] < 1.7), threads=1)
    assert directions(fitted).tolist() == [1, -1, 0]

    rounded = features * random.uniform(0.99, 1.01, features.shape).astype(np.float32)
    probability, low, high = Predictor(Trees(fitted), fitted, 0.01)(rounded).T > 0.5
    exact = Trees(fitted)(features) > 0.5
    assert (probability != exact).sum() > 10
    assert ((low <= exact) & (exact <= high)).all()
    assert np.mean(low != high) < 0.15


@pytest.mark.parametrize(
    ("drawing", "count", "settings"),
    [
        ("Mhbbbbbbbb", 1, {}),  # it decides the score
        ("MMMhbbbbbb", 0, {}),
        ("hbbbbbbbbb", 0, {}),
        ("MMhbbbbbbb", 1, {"score_threshold": 0.5, "focus_patches": 3}),  # it completes a focus
        ("MMMMhbbbbM", 1, {"rule": "mean", "score_threshold": 0.545}),
    ],
)
def test_only_patches_that_could_change_the_label_are_rechecked(drawing, count, settings):
    evidence, made = (
        evidence_of(drawing),
        result_of(drawing, fm.duv.Settings(**settings)).provenance,
    )
    reach = np.where(evidence.probability == 0.5, 0.2, 0).astype(np.float32)
    low, high = evidence.probability - reach, evidence.probability + reach
    assert doubtful_cells(evidence, low, high, made).sum() == count


def test_a_close_call_gets_fp32s_answers_from_an_array_a_file_and_a_scan(
    model, tmp_path, monkeypatch
):
    monkeypatch.setattr(classifying, "_feature_error", lambda *_: 10.0)  # all is in doubt
    image = fm.duv.synthetic_specimen(830, 1170, tumour=0.4, fill=0.9, seed=3)
    Image.fromarray(image).save(tmp_path / "slide.tif")
    model = dataclasses.replace(model, settings=dataclasses.replace(model.settings, rule="mean"))
    expected = fm.classify_wsi(image, model, precision="fp32")
    with fm.Classifier(model) as classifier:
        scan = classifier.start_scan(830, 1170, channel_order="bgr")
        scan.add_tile(image[..., ::-1], x=0, y=0)
        results = scan.finish(), *classifier.classify_many([image, tmp_path / "slide.tif"])
    assert expected.rechecked == 0
    for result in results:
        assert result.rechecked == len(result.patches) > 2
        assert result.patches.probability == pytest.approx(expected.patches.probability, abs=1e-6)


@pytest.mark.parametrize(
    ("share", "patches", "is_used"), [(0.97, 100, True), (0.96, 500, False), (1, 99, False)]
)
def test_auto_takes_int8_only_where_it_agreed_on_enough_patches(model, share, patches, is_used):
    if not (measured := model.training.agreement.get("onednn-int8")):
        pytest.skip("this processor has no int8")
    assert 0 < measured.feature_error < 0.15
    agreement = {"onednn-int8": dataclasses.replace(measured, share=share, patches=patches)}
    model = dataclasses.replace(
        model, training=dataclasses.replace(model.training, agreement=agreement)
    )
    assert model.allowed_arithmetic == (("onednn-int8",) if is_used else ())
    if is_used:
        with fm.Classifier(model, "cpu") as classifier:
            assert classifier.provenance.precision == "int8"
