import json
import tomllib
from pathlib import Path

import huggingface_hub
import pytest

import fastmargin as fm
from fastmargin.bench import doctor
from fastmargin.cli import main
from fastmargin.engines import layers


@pytest.fixture(autouse=True)
def offline(monkeypatch):
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", None)


def test_a_sound_installation_passes_and_is_told_what_it_lacks(capsys, monkeypatch):
    monkeypatch.setitem(doctor.EXTRAS, "czi", ("CZI files", "no_such_module"))
    isa = fm.ops.active_isa()
    status, report = main(["doctor", "--json"]), json.loads(capsys.readouterr().out)
    found = {(each["section"], each["name"]): each for each in report["findings"]}
    assert [each for each in found.values() if each["status"] == "failed"] == []
    assert (status, report["ok"], fm.ops.active_isa()) == (0, True, isa)
    assert found["engines", "cpu onednn fp32"]["status"] == "ok"
    assert found["files", "tiff"]["status"] == "ok"
    assert "pip install 'fastmargin[czi]'" in found["extras", "czi"]["detail"]


def test_wrong_arithmetic_or_a_broken_library_fails_and_the_rest_still_runs(capsys, monkeypatch):
    def broken():
        raise ImportError("libgomp.so.1: cannot open shared object file")

    forward = layers.OneDnnConv.forward
    monkeypatch.setattr(layers.OneDnnConv, "forward", lambda *given: forward(*given) * 1.01)
    monkeypatch.setitem(doctor._ENGINES, "cpu", {"onednn": ("fp32",)})
    monkeypatch.setattr(doctor, "_xgboost", broken)
    assert main(["doctor"]) == 1
    out = capsys.readouterr().out
    failed = [line for line in out.splitlines() if " FAILED " in line]
    assert "cpu onednn fp32" in failed[0]
    assert "self-check failed" in failed[0]
    assert "libgomp" in failed[-1]
    assert "reads as Pillow does" in out


def test_it_knows_every_extra():
    project = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text())["project"]
    assert {*doctor.EXTRAS, "cuda12", "cuda13", "dev"} == set(project["optional-dependencies"])
