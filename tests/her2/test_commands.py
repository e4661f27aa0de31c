import csv
import json

import numpy as np
import pytest

from fastmargin.cli import main
from fastmargin.her2.synthetic import synthetic_slide, write_image
from tests.her2.nuclei.made import dark_disc_model, discs


def run(*arguments):
    return main(["her2", *map(str, arguments)])


def flags(options):
    return [f"--{key.replace('_', '-')}={value}" for key, value in options.items()]


@pytest.fixture
def slide(tmp_path):
    write_image(path := tmp_path / "a&b.png", synthetic_slide(("03.",)))
    return path


def test_train_takes_a_variant(her2_table, quick, tmp_path, capsys):
    command = "train", her2_table, "-o", tmp_path / "m.fmm", "--variant", "he-her2net-adagrad"
    assert run(*command, *flags(quick)) == 0
    assert "synthetic images of 16 patients" in capsys.readouterr().out
    assert [file.name for file in tmp_path.iterdir()] == ["m.fmm"]


def test_evaluate_writes_its_page_and_json(her2_table, her2_path, tmp_path, capsys):
    command = "evaluate", her2_table, "-o", tmp_path, "-m", her2_path
    assert run(*command, "--epochs", 2) == 2
    assert "--epochs is for training" in capsys.readouterr().err
    assert run(*command, "--json") == 0
    printed = json.loads(capsys.readouterr().out)
    assert printed == json.loads((tmp_path / "evaluation.json").read_text())
    assert np.sum(printed["networks"]["model"]["figures"]["confusion"]) == 32
    page = (tmp_path / "evaluation.html").read_text()
    assert ("SYNTHETIC" in page, page.count('role="img"')) == (True, 6)


def test_score_goes_on_after_a_failure(her2_path, slide, capsys):
    write_image(blank := slide.with_name("blank.png"), synthetic_slide((".",)))
    options = "-m", her2_path, "-o", slide.parent / "out", "--json"
    assert run("score", slide.with_name("none.png"), slide, blank, *options) == 1
    output = capsys.readouterr()
    scored, empty = map(json.loads, output.out.splitlines())
    assert (scored["tiles"]["col"], empty["label"]) == ([0, 1], "indeterminate")
    assert "1 of 3 images failed" in output.err
    page = (slide.parent / "out/a_b-scored/report.html").read_text()
    assert "a&amp;b.png" in page
    assert "SYNTHETIC" in page
    assert (
        "INDETERMINATE (no_tissue)" in (slide.parent / "out/blank-scored/report.html").read_text()
    )


def test_explain_writes_the_named_layers_and_leaves_no_stale_tile(her2_path, slide, tmp_path):
    command = "explain", slide, "-m", her2_path, "-o", tmp_path, "--layers", "conv1", "layer2"
    assert run(*command) == 0
    folder = tmp_path / "a_b-explained"
    with np.load(folder / "tile-2-grad-cam.npz") as maps:
        assert {name: maps[name].shape for name in maps} == {"conv1": (48, 48), "layer2": (48, 48)}
    assert run(*command, "--at", 0, 1, "--overwrite") == 0
    assert [file.name for file in folder.glob("tile*.png")] == ["tile-1-grad-cam.png"]
    assert json.loads((folder / "result.json").read_text())["tiles"][0]["x"] == 256


@pytest.mark.slow
def test_the_demo_learns_its_drawings_and_names_them_synthetic(tmp_path, capsys):
    assert run("demo", "-o", tmp_path) == 0
    out = capsys.readouterr().out
    assert "SYNTHETIC" in out
    assert int(out.splitlines()[-1].split()[0]) >= 16
    assert all(file.name.startswith("synthetic") for file in tmp_path.iterdir())


def test_explain_finds_the_nuclei_inside_the_region(her2_path, tmp_path):
    image, _, centres = discs(256, 256)
    on_glass = np.pad(image, [(256, 0), (512, 0), (0, 0)], constant_values=255)
    write_image(slide := tmp_path / "discs.png", on_glass)
    dark_disc_model().save(nuclei := tmp_path / "nuclei.fmm")
    options = "--nuclei", nuclei, "--layers", "layer2", "--target", "3+", "--precision", "fp32"
    command = "explain", slide, "-m", her2_path, "-o", tmp_path, *options
    assert run(*command) == 1  # the model does not say that it suits such coarse pixels
    assert run(*command, "--model-pixel-um", 1.84) == 0
    folder = tmp_path / "discs-explained"
    with np.load(folder / "tile-1-grad-cam.npz") as maps:
        region = maps["layer2"] >= 0.5
    rows = list(csv.DictReader((folder / "tile-1-nuclei.csv").read_text("utf-8-sig").splitlines()))
    assert len(rows) == len(centres)
    places = np.array([[float(row[key]) for key in ("x_px", "y_px")] for row in rows])
    drawn = json.loads((folder / "tile-1-nuclei.geojson").read_text())["features"]
    rings = np.array([each["geometry"]["coordinates"][0] for each in drawn])
    np.testing.assert_allclose(rings.mean(1), places, atol=1)
    x, y = ((places - (512, 256)) * 48 / 256).T
    assert min(x.min(), y.min()) > 0
    inside = region[y.astype(int), x.astype(int)]
    assert 0 < inside.sum() < len(rows)
    assert [row["in_region"] == "1" for row in rows] == inside.tolist()
    found = json.loads((folder / "result.json").read_text())["tiles"][0]["nuclei"]["inside"]
    assert found["count"] == inside.sum()
    area_mm2 = region.mean() * 0.47104**2
    assert found["density_per_mm2"] == pytest.approx(inside.sum() / area_mm2, rel=1e-3)
