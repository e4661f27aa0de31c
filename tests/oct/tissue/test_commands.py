import dataclasses
import json

import numpy as np
import pytest
from PIL import Image

import fastmargin as fm
from fastmargin.cli import main
from fastmargin.report import oct as report


def flags(options):
    pairs = [(f"--{key.replace('_', '-')}", *np.ravel(value)) for key, value in options.items()]
    return [str(word) for pair in pairs for word in pair]


def test_the_picture_to_draw_on_lies_as_the_outlines_must(unseen, reading, tmp_path):
    np.save(tmp_path / "a.npy", unseen[0])
    command = ["oct", "enface", str(tmp_path / "a.npy"), "-o", str(tmp_path / "a.png")]
    assert main([*command, *flags(reading)]) == 0
    picture = np.asarray(Image.open(tmp_path / "a.png"))
    assert np.mean((picture > 0) == (unseen[1] > 0)) > 0.95


def test_a_volume_with_no_tissue_gives_no_picture(reading, tmp_path, capsys):
    np.save(tmp_path / "a.npy", np.zeros((4, 4, 100)))
    command = ["oct", "enface", str(tmp_path / "a.npy"), "-o", str(tmp_path / "a.png")]
    assert main([*command, *flags(reading)]) == 1
    assert "no tissue" in capsys.readouterr().err
    assert not (tmp_path / "a.png").exists()


def test_train_then_classify(oct_table, quick, reading, tmp_path, capsys):
    model, volume = tmp_path / "a.fmm", oct_table.with_name("synthetic-1.npy")
    train = ["oct", "train", str(oct_table), "-o", str(model), *flags(quick)]
    assert main(train) == 0
    assert "3 synthetic patients" in capsys.readouterr().out
    assert list(tmp_path.iterdir()) == [model]

    options = flags(reading | {"model": model, "output": tmp_path, "threads": 1})
    assert main(["oct", "classify", "missing.npy", str(volume), "--json", *options]) == 1
    out, err = capsys.readouterr()
    assert json.loads(out) == json.loads((tmp_path / "synthetic-1/result.json").read_text())
    assert "missing.npy" in err
    assert "1 of 2 volumes failed" in err


def test_evaluate_repeats_the_librarys_figures(oct_table, quick, evaluation, tmp_path, capsys):
    options = flags(quick | {"folds": 3, "inputs": "both", "output": tmp_path})
    assert main(["oct", "evaluate", str(oct_table), "--json", *options]) == 0
    printed = json.loads(capsys.readouterr().out)
    assert printed["networks"] == {"both": evaluation.to_dict()["networks"]["both"]}
    assert printed == json.loads((tmp_path / "evaluation.json").read_text())
    assert sorted(path.name for path in tmp_path.iterdir()) == [
        "evaluation.csv",
        "evaluation.html",
        "evaluation.json",
    ]


def test_a_specimens_page_shows_each_sub_image_and_keeps_a_name_as_text(oct_result, tmp_path):
    folder = report.write_report(oct_result, tmp_path, name="<b>&")
    page = (folder / "report.html").read_text()
    for label, count in oct_result.counts.items():
        assert page.count(f'class="cell {label}"') == count * (label != "background")
    assert f"MALIGNANT in {oct_result.counts['malignant']} of" in page
    assert "SYNTHETIC MODEL" in page
    assert "&lt;b&gt;&amp;" in page
    assert "<b>&" not in page


def test_no_headline_clears_a_specimen(oct_result):
    label = np.char.replace(oct_result.sub_images.label, "malignant", "adipose")
    found = dataclasses.replace(oct_result.sub_images, label=label)
    text = report.summarize(dataclasses.replace(oct_result, sub_images=found))
    assert "benign" not in text.splitlines()[0].lower()
    assert text.splitlines()[0].endswith(f"{oct_result.counts['indeterminate']} indeterminate")
    assert "Indeterminate, and so not cleared" in text


def test_an_evaluations_page_and_text_agree(evaluation, tmp_path):
    page = report.write_evaluation(evaluation, tmp_path).read_text()
    mcc = evaluation.networks["both"].metrics["mcc"]
    for text in (page, report.summarize_evaluation(evaluation)):
        assert f"{mcc.mean:.3f} ± {mcc.sd:.3f}" in text
        assert "SYNTHETIC COHORT" in text
        assert "cannot give p" in text


@pytest.mark.slow
def test_the_demo_classifies_unseen_specimens_and_says_that_it_is_synthetic(tmp_path, capsys):
    assert main(["oct", "demo", "-o", str(tmp_path)]) == 0
    out = capsys.readouterr().out
    right, _, total = out.splitlines()[-2].split()[:3]
    assert int(right) > 0.85 * int(total) > 30
    assert out.count("SYNTHETIC MODEL") == 2
    assert all(path.name.startswith("synthetic") for path in tmp_path.iterdir())
    assert fm.oct.Model.load(tmp_path / "synthetic.fmm").training.synthetic
    tumour, none = (
        json.loads((tmp_path / f"synthetic-unseen-{name}/result.json").read_text())
        for name in ("tumour", "no-tumour")
    )
    assert tumour["provenance"]["synthetic"]
    assert tumour["counts"]["malignant"] >= 4
    assert none["counts"]["malignant"] == 0
