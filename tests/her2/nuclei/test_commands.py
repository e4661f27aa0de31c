import csv
import json

import pytest
from PIL import Image

from fastmargin.cli import main
from fastmargin.her2.nuclei import NucleusModel
from fastmargin.io.annotations import read_outlines
from tests.her2.nuclei.made import dark_disc_model, discs


@pytest.fixture
def nuclei(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    dark_disc_model().save("discs.fmm")
    Image.fromarray(discs(96, 124)[0]).save("<b>.png")
    return lambda line: main(["her2", "nuclei", *line.split()])


def test_the_table_the_outlines_and_the_page_agree(nuclei, tmp_path, capsys):
    assert nuclei("detect <b>.png -m discs.fmm -o out --pixel-size-um 0.5") == 0
    assert "4,032 per mm², median diameter 6.5 µm" in capsys.readouterr().out
    (folder,) = (tmp_path / "out").iterdir()
    rows = list(csv.DictReader((folder / "nuclei.csv").read_text("utf-8-sig").splitlines()))
    outlines = read_outlines(folder / "nuclei.geojson", {"nucleus": "nucleus"}, (96, 124)).polygons
    assert len(rows) == json.loads((folder / "result.json").read_text())["count"] == 12
    for row, outline in zip(rows, outlines, strict=True):
        assert outline.geometry.area / 4 == pytest.approx(float(row["area_um2"]), rel=1e-2)
        assert outline.geometry.centroid.x == pytest.approx(float(row["x_px"]), abs=0.01)
    page = (folder / "report.html").read_text()
    assert "12 nuclei" in page
    assert "<b>" not in page


def test_a_bad_image_stops_no_other_and_a_blank_one_has_no_nuclei(nuclei, tmp_path, capsys):
    Image.new("RGB", (40, 40), "white").save("blank.png")
    assert nuclei("detect missing.png blank.png -m discs.fmm -o out --json") == 1
    assert json.loads(capsys.readouterr().out)["count"] == 0
    assert json.loads((tmp_path / "out/blank-nuclei/nuclei.geojson").read_text())["features"] == []


def test_training_from_random_weights_writes_a_model(nuclei, mask_table, tmp_path, capsys):
    assert nuclei("train labels.csv -o new.fmm --epochs 1 --crop-px 64") == 0
    assert "Left out: F1" in capsys.readouterr().out
    assert NucleusModel.load("new.fmm").training.curves.epochs == 1
    assert not (tmp_path / "new.fmm.checkpoints").exists()


def test_evaluating_prints_the_agreement(nuclei, mask_table, capsys):
    assert nuclei("evaluate labels.csv -m discs.fmm") == 0
    assert "F1 1.000 at IoU 0.5" in capsys.readouterr().out
