import csv
import json
import shutil
from unittest import mock

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

import fastmargin as fm
from fastmargin.cli import main
from fastmargin.duv.study import extraction
from fastmargin.duv.study.study import Study
from fastmargin.duv.study.tuning import best_rule
from fastmargin.engines.quantized_layers import cpu_has_int8
from fastmargin.learning import trees


@pytest.fixture(scope="module")
def found(lab, options):
    return fm.duv.evaluate(lab, folds=3, **options)


def test_separable_classes_are_told_apart_on_unseen_patients(found):
    assert list(found.methods) == ["fusion", "majority", "mean"]
    assert found.methods["mean"].auc == 1
    assert np.sum(found.patches.confusion) == 48
    assert len({(slide.patient, slide.fold) for slide in found.slides}) == found.patients == 6


def test_a_fold_says_what_a_model_trained_without_it_says(found, lab, options, tmp_path):
    taught = [f"{lab.parent / s.file},{s.truth},{s.patient}" for s in found.slides if s.fold != 2]
    (tmp_path / "rest.csv").write_text("\n".join(["file,label,patient", *taught]))
    model = fm.duv.train(tmp_path / "rest.csv", **options | {"cache": False})
    for slide, expected in zip(found.slides, found.results, strict=True):
        if slide.fold == 2:
            result = fm.classify_wsi(lab.parent / slide.file, model, precision="fp32")
            assert (result.label, result.likeness) == (slide.label, expected.likeness)
            assert result.patches.probability == pytest.approx(expected.patches.probability)


def test_a_repeat_is_exact_and_needs_no_network_or_fitting(found, lab, options, monkeypatch):
    assert fm.duv.evaluate(lab, folds=3, **options | {"cache": False}).to_dict() == found.to_dict()
    monkeypatch.setattr(extraction, "open_backend", None)
    monkeypatch.setattr(trees, "fit_in_parts", None)
    assert fm.duv.evaluate(lab, folds=3, **options).to_dict() == found.to_dict()


def test_the_cache_follows_content_and_settings_and_not_names(lab, options, tmp_path):
    copy = shutil.copytree(lab.parent, tmp_path / "copy") / lab.name
    before = Study(lab, **options).keys
    Image.new("RGB", (256, 256), "teal").save(copy.parent / "benign-0.bmp")
    after = Study(copy, **options | {"score_threshold": 0.3}).keys
    assert (after[0] != before[0], after[1:]) == (True, before[1:])
    for change in ({"patch_size": 100}, {"foreground_threshold": 9}, {"channels": [2, 1, 0]}):
        assert not set(Study(lab, **options | change).keys) & set(before)


def test_training_makes_no_maps_and_an_evaluation_adds_them_to_its_features(
    found, lab, options, tmp_path
):
    options = options | {"cache": tmp_path}
    with mock.patch.object(extraction, "open_backend", wraps=extraction.open_backend) as opened:
        fm.duv.train(lab, **options)
    assert opened.call_args.args[3] is None
    with mock.patch.object(extraction, "describe", wraps=extraction.describe) as described:
        assert fm.duv.evaluate(lab, folds=3, **options).to_dict() == found.to_dict()
    assert [call.args[2].orientations for call in described.call_args_list] == [0] * 12


def test_a_damaged_or_unwritable_cache_changes_nothing(found, lab, options, tmp_path, caplog):
    damaged = shutil.copytree(options["cache"], tmp_path / "damaged")
    for k, entry in enumerate(damaged.iterdir()):
        data = entry.read_bytes()
        entry.write_bytes(data[:200] + b"wrong" + data[205:] if k % 2 else data[:300])
    (tmp_path / "file").touch()
    for cache in (damaged, tmp_path / "file"):
        again = fm.duv.evaluate(lab, folds=3, **options | {"cache": cache})
        assert again.to_dict() == found.to_dict()
    assert "going on without the cache" in caplog.text


def test_tuning_never_sees_the_fold_that_scores_it(found, lab, options, monkeypatch):
    fits, fit = [], Study.fit_trees
    monkeypatch.setattr(Study, "fit_trees", lambda *a: fits.append(a[1]) or fit(*a))
    tuned = fm.duv.evaluate(lab, folds=3, tune=0.9, **options)
    for fold, inner in enumerate(fits[1:], 1):
        assert {tuned.slides[k].fold for cases in inner for k in cases} == {1, 2, 3} - {fold}
    assert len(fits) == 4
    assert (tuned.rule, len(tuned.tunings)) == ("tuned", 3)
    assert tuned.methods["fusion"] == found.methods["fusion"]


def test_a_tuned_model_keeps_its_rule_and_threshold(lab, options, tmp_path):
    fm.duv.train(lab, folds=3, tune=1, rule="mean", **options).save(tmp_path / "tuned.fmm")
    model = fm.Model.load(tmp_path / "tuned.fmm")
    result = fm.classify_wsi(lab.parent / "malignant-0.bmp", model, precision="fp32")
    assert result.score == pytest.approx(result.patches.probability.mean())
    assert result.threshold == model.training.tuning.threshold != 0.5


@given(st.integers(0, 10_000), st.floats(0.05, 1))
def test_the_tuned_threshold_is_the_most_specific_that_reaches_the_sensitivity(seed, target):
    random, truth = np.random.default_rng(seed), np.arange(30) < 12
    scores = {rule: (random.integers(1, 7, 30) + 2 * truth) / 9 for rule in ("fusion", "mean")}
    best = best_rule(scores, truth, target)
    called = scores[best.rule] > best.threshold
    assert called[truth].mean() == best.sensitivity >= target
    rivals = [score > cut for score in scores.values() for cut in np.arange(0.5, 9) / 9]
    assert best.specificity == max(np.mean(~c[~truth]) for c in rivals if c[truth].mean() >= target)


def test_a_sensitivity_that_no_threshold_reaches_is_an_error():
    with pytest.raises(fm.InputError, match=r"the most is 0\.500"):
        best_rule({"fusion": np.array([0, 0.5, 0])}, np.array([True, True, False]), 0.9)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"folds": 7}, "7 folds need 7 patients"),
        ({"folds": 2, "tune": 0.9}, "at least 3"),
        ({"tune": 95}, "sensitivity above 0, up to 1"),
        ({"tune": 0.9, "score_threshold": 0.2}, "tuning chooses"),
        ({"rule": "vote"}, "rule must be one of"),
    ],
)
def test_a_bad_request_is_refused_before_the_long_work(lab, options, monkeypatch, change, cause):
    monkeypatch.setattr(extraction.Extraction, "run", None)
    with pytest.raises(fm.InputError, match=cause):
        fm.duv.evaluate(lab, **options | change)


@pytest.mark.skipif(not cpu_has_int8(), reason="needs VNNI")
def test_each_fold_is_tested_in_int8_on_request(found, lab, options):
    rounded = fm.duv.evaluate(lab, folds=3, **options | {"precision": "int8", "device": "cpu"})
    assert (rounded.computed["precision"], rounded.methods["mean"].auc) == ("int8", 1)
    for ours, exact in zip(rounded.results, found.results, strict=True):
        np.testing.assert_array_equal(ours.importance_map, exact.importance_map)


def test_the_whole_image_baseline_learns(lab, options):
    found = fm.duv.evaluate(lab, folds=2, whole_image=True, epochs=12, **options)
    assert found.methods["whole_image"].auc >= 0.9


def test_the_command_reports_unscored_and_misjudged_slides(lab, options, tmp_path, capsys):
    folder = shutil.copytree(lab.parent, tmp_path / "lab")
    Image.new("RGB", (256, 256)).save(folder / "=<b>.bmp")
    rows = [line.rpartition(",")[0] for line in lab.read_text().splitlines()]
    (folder / "labels.csv").write_text("\n".join([*rows, "=<b>.bmp,malignant"]))
    command = ["evaluate", str(folder / "labels.csv"), "-o", str(tmp_path / "out"), "--folds=2"]
    command += ["--channels=0,1,2"]
    command += [f"--{key.replace('_', '-')}={value}" for key, value in options.items()]
    assert main([*command, "--json"]) == 0
    printed = json.loads(capsys.readouterr().out)
    assert printed == json.loads((tmp_path / "out/evaluation.json").read_text())
    assert printed["safeguards"]["no_tissue"] == 1
    assert np.sum(printed["methods"]["fusion"]["confusion"]) == 12

    page = (tmp_path / "out/evaluation.html").read_text()
    assert "Truly malignant:</b> =&lt;b&gt;.bmp" in page
    assert "NO PATIENTS ARE NAMED" in page
    table = (tmp_path / "out/evaluation.csv").read_text("utf-8-sig").splitlines()
    assert list(csv.DictReader(table))[-1]["file"] == "'=<b>.bmp"
    assert main(command) == 1
    assert "--overwrite" in capsys.readouterr().err


@pytest.mark.slow
def test_a_cluster_gives_the_same_evaluation(found, lab, options, local_cluster):
    with local_cluster(2) as cluster:
        elsewhere = options | {"scheduler": cluster.scheduler_address, "cache": False}
        assert fm.duv.evaluate(lab, folds=3, **elsewhere).to_dict() == found.to_dict()
