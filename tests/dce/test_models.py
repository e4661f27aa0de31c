import dataclasses
import math

import numpy as np
import pytest
import safetensors.torch
import torch

import fastmargin as fm
from fastmargin.dce import figures, splits
from fastmargin.dce.cohort import read_cases
from fastmargin.dce.network import Detector, Network
from fastmargin.dce.predictor import trained_network
from fastmargin.dce.preparing import prepare_case
from fastmargin.dce.settings import NETWORKS, Settings
from fastmargin.dce.synthetic import synthetic_study
from fastmargin.engines.quantized_layers import cpu_has_int8
from fastmargin.learning import rounding


def with_bias(model, bias):
    weights = safetensors.torch.load(model.weights) | {"classes.bias": torch.tensor(bias)}
    return dataclasses.replace(model, weights=safetensors.torch.save(weights))


def edited(table, change):
    """A copy of the table, with `change(number, cells)` made to each row."""
    header, *rows = (line.split(",") for line in table.read_text().split())
    rows = [dict(zip(header, row, strict=True)) for row in rows]
    rows = [(row | change(number, row)).values() for number, row in enumerate(rows)]
    (path := table.with_name("edited.csv")).write_text("\n".join(map(",".join, [header, *rows])))
    return path


def test_the_default_network_has_the_papers_layers():
    with torch.device("meta"):
        network = Network(Settings())
    layers = [m for m in network.modules() if isinstance(m, torch.nn.Conv2d)]
    expected = [(64, 7)] * 2 + [(width, 3) for width in (128, 256, 512, 512) for _ in range(3)]
    assert [(layer.out_channels, layer.kernel_size[0]) for layer in layers] == expected
    assert network.lstm.hidden_size == 512


def test_transfer_leaves_the_detector_as_it_was():
    network, detector = Network(Settings("detection-transfer", 2)), Detector(2).eval()
    images = torch.randn(2, 3, 3, 32, 32)
    before = detector(images[0]).detach()
    network.start_from(detector)
    network.train()(images).square().sum().backward()
    torch.optim.SGD(network.parameters(), lr=1).step()
    torch.testing.assert_close(network.boxes(network.eval().encoder(images[0])), before)


@pytest.mark.parametrize("name", NETWORKS)
def test_a_saved_model_on_the_engine_gives_plain_torchs_score(
    tmp_path, cases_table, tiny_models, name
):
    tiny_models[name].save(tmp_path / "a.fmm")
    assert fm.dce.Model.load(tmp_path / "a.fmm") == tiny_models[name]
    result = fm.dce.predict(read_cases(cases_table)[0].case, tmp_path / "a.fmm", precision="fp32")
    images = torch.from_numpy(result.prepared.input_for(name)).float()
    logits = trained_network(tiny_models[name])(images if name == "cnn" else images[None])
    assert result.score == pytest.approx(logits.softmax(1)[:, 1].max().item(), abs=1e-5)
    assert [each.slice for each in result.evidence] == result.prepared.slices_for(name)


@pytest.mark.parametrize("name", ["rrcnn", "cnn"])
def test_a_model_that_calls_everything_pure_does_not_on_a_faulty_case(tiny_models, case_of, name):
    good, thick = (synthetic_study("upgraded", shape=(depth, 80, 96)) for depth in (24, 8))
    heart, dot = np.zeros((2, *good.mask.shape), bool)
    heart[10:14, 57:65, 50:58] = True
    dot[tuple(np.argwhere(good.mask).mean(0).astype(int))] = True
    before = good.phases[0]
    faults = [
        ("no_enhancement", {"phases": np.stack([before] * 4)}),
        ("no_enhancement", {"phases": 0 * good.phases}),
        ("no_enhancement", {"phases": good.phases[[3, 1, 2, 0]]}),
        ("no_enhancement", {"phases": good.phases[[0, 0, 1, 2]]}),
        ("no_enhancement", {"mask": good.mask[..., ::-1]}),
        ("no_enhancement", {"mask": np.roll(good.mask, -14, 1)}),
        ("misplaced_region", {"mask": heart}),
        ("misplaced_region", {"phases": np.stack([before, *[before + 150] * 3])}),
        ("unequal_gain", {"phases": np.stack([before, *2 * good.phases[1:]])}),
        ("unequal_gain", {"phases": np.stack([before, *0.7 * good.phases[1:]])}),
        ("unlike_training", vars(thick)),
    ]
    with fm.dce.Predictor(with_bias(tiny_models[name], [50.0, 0])) as predictor:
        assert predictor.predict(case_of(**vars(good))).label == "pure"
        for reason, fault in faults:
            result = predictor.predict(case_of(**vars(good) | fault))
            assert (result.label, result.reason) == ("indeterminate", reason)
        if name == "cnn":
            spot = np.where(dot, good.phases, before)
            result = predictor.predict(case_of(spot, dot, good.grid))
            assert (result.reason, result.to_dict()["score"]) == ("small_lesion", None)
        with pytest.raises(fm.InputError, match="needs a mask"):
            predictor.predict("unread", side="left", centre_slice=3)


def test_an_output_that_is_not_finite_is_an_error(cases_table, tiny_models):
    model = with_bias(tiny_models["rrcnn"], [math.nan, 0])
    with pytest.raises(fm.ComputeError, match="not finite"):
        fm.dce.predict(read_cases(cases_table)[0].case, model)


def test_a_case_prepared_otherwise_is_refused(cases_table, tiny_models):
    case = fm.dce.prepare_case(read_cases(cases_table)[0].case)
    with fm.dce.Predictor(tiny_models["cnn"]) as warm, pytest.raises(fm.InputError, match="as the"):
        warm.predict_prepared(case)


def test_no_patient_is_in_two_parts_of_a_split(cases_table):
    table = edited(cases_table, lambda k, _: {"patient": f"p{k // 2}"})
    entries = read_cases(table, for_training=True)
    found = splits.splits_for_evaluation(entries, 3, 0)
    assert sorted(np.concatenate([split.test for split in found])) == list(range(10))
    for split in found:
        assert sum(len(set(rows // 2)) for rows in vars(split).values()) == 5


def test_a_tables_split_may_not_divide_a_patient(cases_table, tiny):
    def change(k, _):
        return {"patient": f"p{k // 2}", "split": "test" if k > 6 else "train"}

    with pytest.raises(fm.InputError, match="line 9: the same patient's split is train"):
        fm.dce.evaluate(edited(cases_table, change), **tiny)


def test_test_cases_do_not_shape_the_model(cases_table, tiny):
    def model(last):
        def change(k, row):
            return {"split": "test", "label": last} if k > 7 else {"split": "train"}

        return fm.dce.train(edited(cases_table, change), **tiny)

    assert model("pure").fingerprint == model("upgraded").fingerprint


def test_a_doubtful_case_is_left_out_of_training(cases_table, tiny, caplog):
    table = edited(cases_table, lambda k, _: {} if k else {"mask": "synthetic-003-mask.nii"})
    assert fm.dce.train(table, **tiny).training.left_out == 1
    assert "line 2: left out of training (no_enhancement)" in caplog.text


def test_a_doubtful_test_case_is_not_said_to_be_left_out(cases_table, tiny, caplog):
    doubtful = {"mask": "synthetic-003-mask.nii", "split": "test"}
    table = edited(cases_table, lambda k, _: {"split": "train"} if k else doubtful)
    assert fm.dce.train(table, **tiny).training.left_out == 0
    assert "left out" not in caplog.text


def test_the_comparison_of_aucs_is_paired():
    rng, truth, patients = np.random.default_rng(0), np.arange(80) % 2 == 1, np.arange(80)
    good, chance = truth + 0.4 * rng.normal(size=80), rng.normal(size=80)
    same = figures.compare(("a", "b"), truth, np.array([good, 2 * good]), patients, 0)
    assert (same.auc_difference, same.interval) == (0, (0, 0))
    better = figures.compare(("a", "b"), truth, np.array([good, chance]), patients, 0)
    assert 0.2 < better.interval[0] < better.auc_difference < better.interval[1]


def test_a_score_near_the_threshold_is_that_of_fp32(tiny_models, case_of, monkeypatch):
    model, case = tiny_models["rrcnn"], case_of()
    exact = fm.dce.predict(case, model, device="cpu", precision="fp32")
    monkeypatch.setattr(fm.dce.Predictor, "slack", 0.1)
    found = []
    for threshold in (exact.score, 0.99):
        settings = dataclasses.replace(model.settings, threshold=threshold)
        found.append(
            fm.dce.predict(case, dataclasses.replace(model, settings=settings), device="cpu")
        )
    assert (found[0].score, found[0].rechecked, found[1].rechecked) == (exact.score, 4, 0)


@pytest.mark.parametrize(("bright", "shift"), [(0.76, 0.02), (0.735, -0.02), (0.5, 0.02)])
def test_rounding_of_the_box_does_not_decide_a_safeguard(
    tiny_models, case_of, monkeypatch, bright, shift
):
    """One bright column lies just outside the box, just inside it, or in its middle."""
    model = tiny_models["detection-transfer"]
    case = prepare_case(case_of(), model.preparation)
    enhancement = np.zeros((2, 200, 200), np.float16)
    enhancement[0, :, round(200 * bright)] = 1
    case = dataclasses.replace(case, enhancement=enhancement)

    def scored(self, images, count, *, exact):
        box = [0.5, 0.5, 0.5 if exact else 0.5 + 1.5 * shift, 0.5]
        return 0.01, [0.01] * count, np.float32([box] * len(images))

    monkeypatch.setattr(fm.dce.Predictor, "slack", 0.1)
    monkeypatch.setattr(fm.dce.Predictor, "_scored", scored)
    monkeypatch.setattr("fastmargin.dce.safeguards.doubt_of_spacing", lambda *_: None)
    with fm.dce.Predictor(model, "cpu") as warm:
        found = warm.predict_prepared(case)
    assert found.reason == ("no_enhancement" if bright > 0.75 else None)
    assert bool(found.rechecked) == (bright != 0.5)


@pytest.mark.skipif(not cpu_has_int8(), reason="this processor has no VNNI")
@pytest.mark.parametrize("name", ["detection-transfer", "rrcnn"])
def test_training_readies_int8(cases_table, tiny, case_of, name, monkeypatch):
    monkeypatch.setattr(rounding, "LEAST_COMPARED", 8)
    model = fm.dce.train(cases_table, network=name, **tiny)
    exact, rounded = (fm.dce.predict(case_of(), model, precision=each) for each in ("fp32", "int8"))
    assert model.rounding.agreement["onednn-int8"].inputs >= 8
    assert 0 < abs(rounded.score - exact.score) < 0.02
