import dataclasses
import json
import os
import pickle
import zipfile

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import fastmargin as fm
from fastmargin.io import model_file


def rewritten(source, target, **changes):
    with zipfile.ZipFile(source) as old, zipfile.ZipFile(target, "w") as new:
        for name in old.namelist():
            new.writestr(name, changes.get(name.split(".")[0], lambda data: data)(old.read(name)))
    return target


def header_with(**changes):
    return lambda data: json.dumps(json.loads(data) | changes)


def test_a_model_survives_its_file_unchanged(model, model_path, tmp_path):
    model.save(tmp_path / "again.fmm")
    assert fm.Model.load(tmp_path / "again.fmm") == model
    assert (tmp_path / "again.fmm").read_bytes() == model_path.read_bytes()


def test_the_file_is_json_with_every_setting_and_no_name(model, model_path):
    with zipfile.ZipFile(model_path) as archive:
        texts = {name: archive.read(name).decode() for name in archive.namelist()}
    members = {name: json.loads(text) for name, text in texts.items()}
    assert members["fastmargin.json"]["format_version"] == 1
    assert members["model.json"]["settings"] == dataclasses.asdict(model.settings)
    assert "synthetic-" not in "".join(texts.values())  # how its files and patients are named


@given(st.data())
def test_damage_is_an_error_or_harmless(model, model_path, tmp_path, data):
    content = bytearray(model_path.read_bytes())
    size = len(content)
    at = data.draw(
        st.integers(0, 200) | st.integers(0, size - 1) | st.integers(size - 220, size - 1)
    )
    content[at] ^= 1 << data.draw(st.integers(0, 7))
    (tmp_path / "damaged.fmm").write_bytes(content)
    try:
        loaded = fm.Model.load(tmp_path / "damaged.fmm")
    except fm.ModelError:
        return
    assert loaded == model


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"fastmargin": lambda _: '{"format_version": 2}'}, "newer fastmargin"),
        ({"fastmargin": header_with(kind="oct")}, "kind 'oct'"),
        ({"fastmargin": header_with(sha256={})}, "damaged"),
        ({"model": lambda data: data.replace(b"0.15", b"0.95")}, r"model\.json does not match"),
        ({"trees": lambda _: b"{}"}, r"trees\.json does not match"),
    ],
)
def test_a_newer_or_edited_file_is_refused(model_path, tmp_path, changes, cause):
    with pytest.raises(fm.ModelError, match=cause):
        fm.Model.load(rewritten(model_path, tmp_path / "other.fmm", **changes))


def test_other_files_are_refused(model_path, tmp_path):
    for content in (b"", pickle.dumps({}), model_path.read_bytes()[:-30]):
        (tmp_path / "other.fmm").write_bytes(content)
        with pytest.raises(fm.ModelError, match="damaged, or not a fastmargin model"):
            fm.Model.load(tmp_path / "other.fmm")
    with pytest.raises(fm.ModelError, match="directory"):
        fm.Model.load(tmp_path)


def test_the_error_does_not_quote_the_damaged_file(model_path, tmp_path):
    content = bytearray(model_path.read_bytes())
    content[27] ^= 0x10  # the length of the first member's name
    (tmp_path / "damaged.fmm").write_bytes(content)
    with pytest.raises(fm.ModelError, match="damaged") as raised:
        fm.Model.load(tmp_path / "damaged.fmm")
    assert len(str(raised.value)) < len(str(tmp_path)) + 300


def test_a_file_past_the_size_limit_is_not_unpacked(model_path, monkeypatch):
    monkeypatch.setattr(model_file, "MAX_JSON_BYTES", 1000)
    with pytest.raises(fm.ModelError, match="too large"):
        fm.Model.load(model_path)


def test_a_failed_save_loses_nothing(model, tmp_path, monkeypatch):
    def full(_):
        raise OSError(28, "No space left on device")

    (tmp_path / "model.fmm").write_text("precious")
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(fm.OutputError, match="No space left"):
        model.save(tmp_path / "model.fmm")
    assert [file.read_text() for file in tmp_path.iterdir()] == ["precious"]


def test_only_the_models_own_weights_are_accepted(model, seeded_densenet169):
    with pytest.raises(fm.ModelError, match="not the weights that the model was trained with"):
        model.with_weights(seeded_densenet169)


@pytest.mark.parametrize(
    "setting",
    [
        {"patch_size": 0},
        {"patch_size": 400.5},
        {"patch_size": None},
        {"score_threshold": 15},
        {"score_threshold": float("nan")},
        {"min_foreground": True},
        {"feature_network": 50},
    ],
)
def test_a_bad_setting_is_named(setting):
    with pytest.raises(fm.InputError, match=next(iter(setting))):
        fm.duv.Settings(**setting)


def test_numpy_numbers_make_storable_settings():
    settings = fm.duv.Settings(patch_size=np.int64(300), score_threshold=np.float32(0.25))
    assert json.loads(model_file.encode(settings))["patch_size"] == 300
