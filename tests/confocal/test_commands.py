import csv
import json
import subprocess
import sys

import numpy as np
import pytest

import fastmargin as fm
from fastmargin.cli import main
from fastmargin.confocal.synthetic import write_image
from fastmargin.report.confocal import write_report


def run(*words):
    return main(["confocal", *map(str, words)])


def rows_of(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


@pytest.fixture
def duct_file(site, tmp_path):
    write_image(path := tmp_path / "duct.tif", site("duct"))
    return path


def test_classify_states_the_published_trees_limits(duct_file, tmp_path, capsys):
    assert run("classify", duct_file, "-o", tmp_path / "out") == 0
    page = (tmp_path / "out" / "duct" / "report.html").read_text()
    for text in (capsys.readouterr().out, page):
        assert "BENIGN" in text
        assert "35 % of lobular" in text
    assert page.count('class="leaf reached"') == 1


def test_a_mosaics_tables_agree_with_each_other(site, tmp_path, capsys):
    write_image(path := tmp_path / "two.tif", np.hstack([site("duct"), site("cribriform")]))
    assert run("classify", path, "--json", "-o", tmp_path) == 0
    printed = json.loads(capsys.readouterr().out)
    assert printed == json.loads((tmp_path / "two" / "result.json").read_text())
    sites, nuclei, ducts = (
        rows_of(tmp_path / "two" / f"{name}.csv") for name in ("sites", "nuclei", "ducts")
    )
    assert [row["label"] for row in sites] == ["benign", "malignant"]
    assert set(fm.confocal.PARAMETERS) < set(sites[0])
    for row in sites:
        nearest = [float(n["nearest_um"]) for n in nuclei if n["site"] == row["site"]]
        assert len(nearest) == int(row["nuclei"])
        assert np.std(nearest, ddof=1) == pytest.approx(float(row["ind_std_um"]), abs=0.01)
        (duct,) = (duct for duct in ducts if duct["sites"] == row["site"])
        assert duct["lumen_count"] == row["lumen_count"]


def test_measure_gives_no_verdict_and_takes_settings(duct_file, capsys):
    assert run("measure", duct_file, "--json", "--delta", 9, "--ducts", "none") == 0
    printed = json.loads(capsys.readouterr().out)
    assert "label" not in printed
    assert (printed["settings"]["delta"], printed["ducts"]) == (9, [])


def test_results_are_replaced_only_when_told(duct_file, tmp_path, capsys):
    assert run("measure", duct_file, "-o", tmp_path) == 0
    capsys.readouterr()
    assert run("classify", duct_file, "-o", tmp_path) == 1
    out, err = capsys.readouterr()
    assert (out, "--overwrite" in err) == ("", True)
    assert run("classify", duct_file, "-o", tmp_path, "--overwrite") == 0


def test_no_image_is_judged_by_anothers_outlines(duct_file, tmp_path, capsys):
    (other := tmp_path / "other.tif").write_bytes(duct_file.read_bytes())
    (none := tmp_path / "duct.geojson").write_text('{"type": "FeatureCollection", "features": []}')
    assert run("classify", duct_file, other, "--ducts", none) == 1
    assert "share one file" in capsys.readouterr().err
    assert run("classify", duct_file, other, "--ducts", tmp_path) == 1
    out, err = capsys.readouterr()
    assert ("duct.tif: BENIGN" in out, "other.geojson" in err) == (True, True)


def test_train_evaluate_and_tune_write_their_files(sites_table, duct_file, tmp_path, capsys):
    assert run("train", sites_table, "-o", model := tmp_path / "m.fmm") == 0
    capsys.readouterr()
    assert run("classify", duct_file, "--model", model) == 0
    assert "lobular" not in capsys.readouterr().out

    assert run("evaluate", sites_table, "--folds", 3, "--json", "-o", tmp_path) == 0
    assert json.loads(capsys.readouterr().out)["methods"]["published"]["auc"] == 1
    assert len(rows_of(tmp_path / "evaluation.csv")) == 15
    assert len({row["parameter"] for row in rows_of(tmp_path / "evaluation-parameters.csv")}) > 30
    assert (tmp_path / "evaluation.html").read_text().count("Box plot of cribriform") == 6
    assert run("evaluate", sites_table, "--folds", 3, "--ducts", "skip") == 0
    assert "35 % of lobular" in capsys.readouterr().out

    assert run("tune", sites_table, "--sweep", "max-area=50,500", "-o", tmp_path) == 0
    assert "--max-area 500" in capsys.readouterr().out
    assert len(rows_of(tmp_path / "tuning.csv")) == 2


def test_a_name_stays_text_in_the_page_and_the_table(tmp_path):
    result = fm.confocal.classify(np.zeros((50, 50), np.uint8))
    folder = write_report(result, tmp_path, name="=1+<i>")
    assert "<i>" not in (folder / "report.html").read_text()
    (row,) = rows_of(folder / "sites.csv")
    assert (row["image"], row["label"], row["ind_std_um"]) == ("'=1+<i>", "indeterminate", "")
    assert rows_of(folder / "nuclei.csv") == rows_of(folder / "ducts.csv") == []


@pytest.mark.slow
def test_the_demo_runs_without_torch_and_says_that_it_is_synthetic(tmp_path):
    script = (
        "import sys; from fastmargin.cli import main; status = main(sys.argv[1:]); "
        "sys.exit(status or 'torch' in sys.modules)"
    )
    command = [sys.executable, "-c", script, "confocal", "demo", "-o", tmp_path]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "12 fields, 3 malignant, 9 benign" in done.stdout
    for page in ("synthetic-mosaic/report.html", "synthetic-evaluation/evaluation.html"):
        assert "SYNTHETIC" in (tmp_path / page).read_text()
