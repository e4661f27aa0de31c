import json
import zipfile

import pytest

import fastmargin as fm
from fastmargin.cli import main
from tests.dce.studies import SECRETS, datasets, write_dicom, write_itk


def run(*arguments, **options):
    named = [f"--{key.replace('_', '-')}={value}" for key, value in options.items()]
    return main(["dce", *map(str, arguments), *named])


def test_no_identifier_leaves_a_dicom_header(tmp_path, study, tiny_models, capsys):
    write_dicom(tmp_path / "exam", datasets(study.phases, study.grid, "enhanced"))
    write_itk(tmp_path / "mask.nrrd", study.mask, study.grid)
    (table := tmp_path / "cases.csv").write_text("File;Mask;Side\nexam;mask.nrrd;L\n")
    tiny_models["rrcnn"].save(model := tmp_path / "a.fmm")
    out = tmp_path / "out"
    assert run("prepare", table, cache=out / "cache", slices=4) == 0
    assert run("predict", table, model=model, output=out) == 0
    said = "".join(capsys.readouterr())
    assert "Left breast" in said
    assert "SYNTHETIC MODEL" in said
    files = [path for path in out.rglob("[!.]*") if path.is_file()]
    assert sorted(path.suffix for path in files) == [".fmcache", ".html", ".json", ".png"]
    everything = said.encode() + b"".join(path.read_bytes() for path in files)
    assert not any(secret.encode() in everything for secret in SECRETS)
    assert (out / "exam/report.html").read_text().count("<img") == 3 + 4


def test_train_then_predict_from_a_side_and_a_centre(tmp_path, cases_table, tiny, capsys):
    model = tmp_path / "a.fmm"
    assert run("train", cases_table, output=model, network="detection-transfer", **tiny) == 0
    assert "5 pure and 5 upgraded synthetic cases" in capsys.readouterr().out
    assert [path.name for path in tmp_path.iterdir()] == ["a.fmm"]
    with zipfile.ZipFile(model) as archive:
        assert json.loads(archive.read("fastmargin.json"))["kind"] == "dce"
        assert b"synthetic-0" not in archive.read("model.json")
    source = cases_table.with_name("synthetic-001.nii")
    where = {"side": "right", "centre_slice": 12}
    assert run("predict", source, "--json", model=model, output=tmp_path, **where) == 0
    found = json.loads(capsys.readouterr().out)
    assert found["score"] == fm.dce.predict(source, model, **where).score
    assert [len(each["box"]) for each in found["evidence"]] == [4] * 4


def test_evaluate_compares_all_three(tmp_path, cases_table, tiny, capsys):
    assert run("evaluate", cases_table, output=tmp_path, folds=2, **tiny) == 0
    said = capsys.readouterr().out
    assert "SYNTHETIC COHORT" in said
    assert said.count("AUC of") == 3
    found = json.loads((tmp_path / "evaluation.json").read_text())
    assert len({case["file"] for case in found["cases"]}) == 10
    for network in found["networks"].values():
        low, high = network["test"]["intervals"]["auc"]
        assert low <= network["test"]["auc"] <= high
    assert (tmp_path / "evaluation.html").read_text().count('alt="Subtraction') == 30


def test_each_lesion_of_a_study_keeps_its_own_report(tmp_path, cases_table, tiny_models):
    tiny_models["detection-transfer"].save(model := tmp_path / "a.fmm")
    rows = [f"{cases_table.with_name('synthetic-001.nii')},{side},12" for side in ("left", "right")]
    (table := tmp_path / "cases.csv").write_text("\n".join(["file,side,centre_slice", *rows]))
    for options in ([], ["--overwrite"]):
        assert run("predict", table, *options, model=model, output=tmp_path) == 0
        found = [json.loads(path.read_text()) for path in tmp_path.glob("*/result.json")]
        assert sorted(each["provenance"]["lesion"] for each in found) == [
            "side left, centre_slice 12",
            "side right, centre_slice 12",
        ]


def test_one_bad_row_does_not_stop_the_others(tmp_path, cases_table, tiny_models, capsys):
    tiny_models["cnn"].save(model := tmp_path / "a.fmm")
    first = cases_table.with_name("synthetic-001")
    rows = [f"{first}.nii,{first}-mask.nii,{side}" for side in ("left", "right")]
    (table := tmp_path / "cases.csv").write_text("\n".join(["file,mask,side", *rows]))
    assert run("predict", table, "--json", model=model) == 1
    out, err = capsys.readouterr()
    assert json.loads(out)["case"]["side"] == "right"
    assert "the mask is on the right" in err


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (("predict", "a.nii", "--side=left"), "not located"),
        (("predict", "a.csv", "--side=left"), "as a column"),
        (("predict", "a.nii", "b.nii", "--side=left"), "its own lesion"),
    ],
)
def test_a_mistake_is_named(arguments, cause, capsys):
    assert run(*arguments) != 0
    assert cause in capsys.readouterr().err
