import json
import subprocess
import sys

import pytest
from PIL import Image

import fastmargin as fm
from fastmargin.bench.seeded import write_seeded_weights
from fastmargin.cli import main


@pytest.fixture
def run(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return lambda *arguments: (main([str(a) for a in arguments]), *capsys.readouterr())


@pytest.fixture
def slides(tmp_path):
    """A benign and a malignant slide of one name."""
    paths = [tmp_path / folder / "scan 1.png" for folder in ("left", "right")]
    for tumour, path in enumerate(paths):
        path.parent.mkdir()
        image = fm.duv.synthetic_specimen(800, 800, tumour=tumour, fill=1, seed=60)
        Image.fromarray(image).save(path, compress_level=1)
    return paths


def test_classify_shows_the_foci_beside_the_verdict(run, slides, model_path):
    status, out, err = run("classify", *slides, "--model", model_path)
    assert (status, err) == (0, "")
    assert f"{slides[0]}: BENIGN" in out
    assert f"{slides[1]}: MALIGNANT" in out
    assert "No malignant foci." in out
    assert "1. 4 patches at x 0-800, y 0-800" in out
    assert "SYNTHETIC" in out


def test_a_bad_slide_loses_no_other_and_json_holds_nothing_else(slides, model_path, tmp_path):
    (tmp_path / "cut.png").write_bytes(slides[0].read_bytes()[:9000])
    images = [slides[0], "cut.png", slides[1]]
    command = [sys.executable, "-m", "fastmargin", "classify", *images, "-m", model_path]
    done = subprocess.run(
        [*command, "--json", "-o", "out"], cwd=tmp_path, capture_output=True, text=True
    )
    printed = [json.loads(line) for line in done.stdout.splitlines()]
    assert done.returncode == 1
    assert [result["label"] for result in printed] == ["benign", "malignant"]
    assert "fastmargin: error: cut.png: " in done.stderr
    assert "1 of 3 slides failed" in done.stderr
    assert "Traceback" not in done.stderr
    folders = sorted((tmp_path / "out").glob("[!.]*/"))
    assert [folder.name for folder in folders] == ["scan 1", "scan 1-2"]
    assert [json.loads((folder / "result.json").read_text()) for folder in folders] == printed


def test_results_are_replaced_only_when_asked(run, slides, model_path, tmp_path):
    command = "classify", slides[0], "-m", model_path, "-o", "out"
    assert run(*command)[0] == 0
    report = tmp_path / "out/scan 1/report.html"
    report.write_text("annotated")
    assert (run(*command)[0], report.read_text()) == (0, "annotated")
    status, _, err = run(*command, "--pixel-size-um", 2)
    assert (status, report.read_text()) == (1, "annotated")
    assert "--overwrite" in err
    assert run(*command, "--overwrite")[0] == 0
    assert "BENIGN" in report.read_text()


def test_channels_and_pixel_size_reach_the_reader(run, slides, model_path, tmp_path):
    red, green, blue = Image.open(slides[1]).split()
    Image.merge("RGB", (green, blue, red)).save(tmp_path / "turned.png")
    options = "-m", model_path, "--json", "--pixel-size-um", 2.5
    turned = json.loads(run("classify", "turned.png", "--channels", "2,0,1", *options)[1])
    assert turned["patches"] == json.loads(run("classify", slides[1], *options)[1])["patches"]
    assert turned["foci"][0]["area_mm2"] == pytest.approx(4)


def test_train_stores_its_options(run, slides, tmp_path):
    weights = write_seeded_weights("test_resnet", tmp_path)
    (tmp_path / "labels.csv").write_text(f"file,label\n{slides[0]},benign\n{slides[1]},malignant")
    networks = [
        f"--{role}-{part}={value}"
        for role in ("feature", "importance")
        for part, value in (("network", "test_resnet"), ("weights", weights))
    ]
    status, out, err = run("train", "labels.csv", "-o", "m.fmm", "--patch-size=200", *networks)
    assert status == 0
    assert "16 benign and 16 malignant patches, from 1 benign and 1 malignant" in out
    assert "2/2" in err
    assert fm.Model.load(tmp_path / "m.fmm").settings.patch_size == 200


def test_the_demo_finds_its_tumour_and_says_that_it_is_synthetic(run, tmp_path):
    status, out, _ = run("demo")
    assert status == 0
    assert "synthetic-unseen.jpg: MALIGNANT" in out
    assert "SYNTHETIC MODEL" in out
    overlay = out.split("Overlay: ")[1].splitlines()[0]
    assert Image.open(tmp_path / overlay).format == "PNG"
