import hashlib
import shutil
import threading
import types
from unittest import mock

import huggingface_hub
import numpy as np
import psutil
import pytest
import safetensors.torch
import timm
from PIL import Image

import fastmargin as fm
from fastmargin.duv.study import extraction, study
from fastmargin.learning import trees
from fastmargin.learning.placement import seeded
from tests import twins


@pytest.fixture
def table(tmp_path):
    """Writes a table of these rows, beside a few slides."""
    for name, tumour in (("a", 0), ("b", 1)):
        image = fm.duv.synthetic_specimen(400, 800, tumour=tumour, fill=1)
        Image.fromarray(image).save(tmp_path / f"{name}.png", compress_level=1)
    Image.new("RGB", (400, 400)).save(tmp_path / "black.png")
    Image.new("RGB", (100, 400), "green").save(tmp_path / "narrow.png")
    shutil.copy(tmp_path / "a.png", tmp_path / "copy.png")
    (tmp_path / "text.png").write_text("no picture")

    def write(*rows):
        (tmp_path / "labels.csv").write_text("\n".join(["file,label", *rows]))
        return tmp_path / "labels.csv"

    return write


def test_the_model_records_what_it_was_trained_on(model, cohort):
    first, second, *_ = model.training.slides
    path = cohort.parent / "synthetic-benign-0.jpg"
    assert first.sha256 == hashlib.sha256(path.read_bytes()).hexdigest()
    valid = (twins.foreground_fraction(np.asarray(Image.open(path))) >= 0.8).sum()
    assert first.patches == {"benign": valid, "malignant": 0}
    assert (first.label, first.patient, second.label, second.patient) == (
        "benign",
        0,
        "malignant",
        1,
    )
    assert model.training.synthetic
    assert not model.weights


def test_each_patch_takes_its_slides_label_in_eight_orientations(table, tiny_options, monkeypatch):
    seen, fit = [], trees.fit_in_parts
    monkeypatch.setattr(trees, "fit_in_parts", lambda p, **k: seen.append(p[0]()) or fit(p, **k))
    fm.duv.train(table("b.png,malignant", "black.png,benign", "a.png,benign"), **tiny_options)
    features, malignant = seen[0]
    assert malignant.tolist() == [True] * 16 + [False] * 16
    assert len(np.unique(features, axis=0)) == 32


def test_training_in_parts_repeats_on_any_number_of_threads(cohort, tiny_options, monkeypatch):
    monkeypatch.setattr(study, "_PART_BYTES", 50_000)
    one, three = (
        fm.duv.train(cohort, threads=count, device="cpu", **tiny_options) for count in (1, 3)
    )
    assert one.trees == three.trees


def test_local_weights_travel_in_the_model(
    table, tiny_options, seeded_densenet169, tmp_path, monkeypatch
):
    monkeypatch.setattr(huggingface_hub, "try_to_load_from_cache", None)
    options = tiny_options | {"importance_weights": seeded_densenet169}
    del options["importance_network"]
    fm.duv.train(table("a.png,benign", "b.png,malignant"), **options).save(tmp_path / "own.fmm")
    results = [
        fm.classify_wsi(tmp_path / f"{n}.png", tmp_path / "own.fmm", precision="fp32") for n in "ab"
    ]
    assert [result.patches.malignant.tolist() for result in results] == [[False] * 2, [True] * 2]
    assert results[0].provenance.settings.importance_network == "densenet169.tv_in1k"


def test_progress_goes_to_standard_error_when_asked(table, tiny_options, capsys):
    path = table("a.png,benign", "b.png,malignant")
    fm.duv.train(path, **tiny_options)
    assert capsys.readouterr() == ("", "")
    fm.duv.train(path, progress=True, **tiny_options)
    out, err = capsys.readouterr()
    assert not out
    assert "2/2" in err
    assert "100/100" in err


@pytest.mark.parametrize(
    ("last", "cause"),
    [
        ("absent.png,benign", "line 4: there is no file"),
        ("text.png,benign", r"line 4: .*text\.png"),
        ("narrow.png,benign", "line 4: .*at least 224"),
        ("copy.png,malignant", "line 4: the same image is benign on line 2"),
        ("copy.png,unsure", "line 4: the label 'unsure'"),
    ],
)
def test_a_bad_row_is_reported_before_the_long_work(table, tiny_options, monkeypatch, last, cause):
    monkeypatch.setattr(extraction, "open_backend", None)
    with pytest.raises(fm.InputError, match=cause):
        fm.duv.train(table("a.png,benign", "b.png,malignant", last), **tiny_options)


def test_a_class_with_no_tissue_cannot_be_learnt(table, tiny_options):
    with pytest.raises(fm.InputError, match="no cell with enough tissue is labelled malignant"):
        fm.duv.train(table("a.png,benign", "black.png,malignant"), **tiny_options)


def test_an_unknown_setting_is_named(cohort):
    with pytest.raises(fm.InputError, match="no setting 'q'"):
        fm.duv.train(cohort, q=0.2)


def test_a_copy_counts_once_and_a_column_gives_the_pixel_size(table, tiny_options):
    path = table()
    path.write_text("file,label,Pixel size (µm)\na.png,0,2\ncopy.png,0,2\nb.png,1,2")
    model = fm.duv.train(path, **tiny_options)
    assert (len(model.training.slides), model.settings.pixel_size_um) == (2, 2)


def test_a_cohort_too_large_for_memory_is_refused_early_and_leaves_no_thread(
    cohort, tiny_options, monkeypatch
):
    monkeypatch.setattr(psutil, "virtual_memory", lambda: types.SimpleNamespace(total=100_000))
    with pytest.raises(fm.InputError, match="GB of memory"):
        fm.duv.train(cohort, **tiny_options)
    for thread in threading.enumerate():  # one that is stuck would keep the process from ending
        if thread.name.startswith("fastmargin-slide"):
            thread.join(60)
            assert not thread.is_alive()


def test_a_transformer_of_another_input_size_serves_as_the_feature_network(
    table, tiny_options, tmp_path
):
    weights = tmp_path / "vit.safetensors"
    with seeded(0):
        safetensors.torch.save_file(timm.create_model("test_vit").state_dict(), weights)
    options = tiny_options | {"feature_network": "test_vit", "feature_weights": weights}
    model = fm.duv.train(table("a.png,benign", "b.png,malignant"), **options)
    results = [fm.classify_wsi(tmp_path / f"{name}.png", model) for name in "ab"]
    assert [result.label for result in results] == ["benign", "malignant"]
    assert (results[0].provenance.engine, model.calibration) == ("torch", None)
    with (
        mock.patch.object(extraction.Extraction, "run", None),
        pytest.raises(fm.DeviceError, match=r"has no int8 form|needs VNNI"),
    ):
        fm.duv.evaluate(tmp_path / "labels.csv", **options | {"precision": "int8", "device": "cpu"})
