import shutil

import numpy as np
import pytest
from PIL import Image

import fastmargin as fm
from fastmargin.her2.cohort import Cohort
from fastmargin.her2.settings import SCORES, Settings
from fastmargin.her2.synthetic import synthetic_tile
from tests.her2.stains import as_dab


@pytest.fixture(scope="module")
def bci(tmp_path_factory):
    """BCI's layout: three training images and one test image of each score, in both stains."""
    root = tmp_path_factory.mktemp("download") / "BCI_dataset"
    for split, count in (("train", 12), ("test", 4)):
        (root / "HE" / split).mkdir(parents=True)
        for k in range(count):
            picture = Image.fromarray(synthetic_tile(k % 4, k + count)).quantize(16, 2)
            name = f"{k:05}_{split}_{SCORES[k % 4]}.png"
            picture.resize((1024, 1024)).save(root / "HE" / split / name, compress_level=1)
    shutil.copytree(root / "HE", root / "IHC")
    (root / "README.md").write_text("about")
    return root


def rewritten(table, folder, header, row):
    """The table, with each line's file, label and patient passed through `row`."""
    cells = [line.split(",")[:3] for line in table.read_text().splitlines()[1:]]
    lines = [",".join(row(str(table.parent / file), *rest)) for file, *rest in cells]
    (folder / "labels.csv").write_text("\n".join([header, *lines]))
    return folder / "labels.csv"


@pytest.mark.parametrize("part", ["..", ".", "HE"])
def test_bci_gives_its_he_images_with_their_labels_split_and_scale(bci, part):
    cohort = Cohort((bci / part).resolve(), SCORES, None)
    assert {file.path.parts[-3] for file in cohort.files} == {"HE"}
    assert cohort.label[cohort.train].tolist() == [0, 1, 2, 3] * 3
    assert cohort.label[cohort.test].tolist() == [0, 1, 2, 3]
    assert (cohort.scale_known, cohort.patients_known) == (True, False)
    assert {each.cells.shape for each in cohort.layouts(Settings())} == {(1, 1)}


@pytest.mark.parametrize("part", ["IHC", "IHC/train"])
def test_the_images_that_show_the_answer_are_refused(bci, part):
    with pytest.raises(fm.InputError, match="IHC images"):
        Cohort(bci / part, SCORES, None)


def test_ihc_is_not_taken_for_h_and_e_under_another_name_or_through_a_table(bci, scorer, tmp_path):
    for name in ("A", "B", "BCI-ihc_train"):
        shutil.copytree(bci / "HE/train", tmp_path / name)
    with pytest.raises(fm.InputError, match="IHC images"):
        Cohort(tmp_path / "BCI-ihc_train", SCORES, None)
    with pytest.raises(fm.InputError, match=r"A/00000_train_0\.png and B/.* have one name"):
        Cohort(tmp_path, SCORES, None)
    files = sorted((bci / "IHC/test").iterdir())
    lines = [f"{file},{score}" for file, score in zip(files, SCORES, strict=True)]
    (tmp_path / "labels.csv").write_text("\n".join(["file,label", *lines]))
    with pytest.raises(fm.InputError, match="IHC images"):
        Cohort(tmp_path / "labels.csv", SCORES, 0.46)
    with pytest.raises(fm.InputError, match="IHC images"):
        scorer.score(files[0])


def test_brown_images_are_not_trained_on(quick, tmp_path):
    for k in range(4):
        (folder := tmp_path / ("low", "high")[k % 2]).mkdir(exist_ok=True)
        pixels = synthetic_tile(1, k)
        Image.fromarray(as_dab(pixels) if k % 2 else pixels).save(folder / f"{k}.png")
    with pytest.raises(fm.InputError, match="as in IHC"):
        fm.her2.train(tmp_path, classes=["low", "high"], tile_px=256, **quick)


def test_a_stray_picture_and_a_joined_pair_are_refused(tmp_path):
    Image.new("RGB", (64, 32)).save(tmp_path / "00000_train_0.png")
    with pytest.raises(fm.InputError, match="H&E beside IHC"):
        Cohort(tmp_path, SCORES, None)
    Image.new("RGB", (32, 32)).save(tmp_path / "00001_train_4+.png")
    with pytest.raises(fm.InputError, match=r"00001_train_4\+.png: not named like"):
        Cohort(tmp_path, SCORES, None)


def test_bci_is_tested_on_its_own_split_without_copies_and_says_that_patients_are_unknown(
    bci, quick, tmp_path
):
    root = shutil.copytree(bci / "HE", tmp_path / "HE")
    shutil.copy(root / "test/00001_test_1+.png", root / "train/00099_train_1+.png")
    found = fm.her2.evaluate(root, **quick)
    assert [image.file for image in found.images] == [
        f"test/{k:05}_test_{score}.png" for k, score in enumerate(SCORES)
    ]
    assert found.networks["he-her2net"].trainings[0].images == dict.fromkeys(SCORES, 3)
    text = fm.report.her2.summarize_evaluation(found)
    assert "NO PATIENTS ARE NAMED" in text
    assert "copies of test images: 1" in text
    with pytest.raises(fm.InputError, match="give no folds"):
        fm.her2.evaluate(root, folds=3, **quick)


def test_scores_are_read_as_people_write_them(her2_table, tmp_path):
    spelt = {"0": "HER2-0", "1+": "1", "2+": "her2 2+", "3+": "+3"}
    table = rewritten(her2_table, tmp_path, "file,label", lambda f, label, _: (f, spelt[label]))
    assert Cohort(table, SCORES, None).label.tolist() == np.repeat(range(4), 8).tolist()


@pytest.mark.parametrize(
    ("column", "value", "cause"),
    [
        ("split", lambda file: "test" if file.endswith("0-0-0.png") else "train", "is in both"),
        ("split", lambda file: "valid", "must be train or test"),
        ("pixel_size_um", lambda file: "0.46", "smaller than a tile"),
        ("split", lambda file: "train" if file[-9] != "3" else "test", "labelled 3. outside"),
    ],
)
def test_a_bad_table_is_refused_with_its_cause(her2_table, quick, tmp_path, column, value, cause):
    header = f"file,label,patient,{column}"
    table = rewritten(her2_table, tmp_path, header, lambda *cells: (*cells, value(cells[0])))
    with pytest.raises(fm.InputError, match=cause):
        fm.her2.train(table, **quick)


@pytest.mark.parametrize("classes", ["ab", ["a"], ["Low", "low"], ["a", ""], [0, 1], ["3+", "0"]])
def test_classes_must_be_different_names_and_scores_in_order(her2_table, classes):
    with pytest.raises(fm.InputError, match="classes must be"):
        Cohort(her2_table, classes, None)


def test_other_labels_are_told_of_classes(her2_table, tmp_path):
    table = rewritten(her2_table, tmp_path, "file,label", lambda file, *_: (file, "benign"))
    with pytest.raises(fm.InputError, match="--classes"):
        Cohort(table, SCORES, None)


def test_images_of_no_known_scale_are_cut_by_pixels_and_the_score_says_so(quick, tmp_path):
    for k in range(6):
        (folder := tmp_path / ("low", "high")[k % 2]).mkdir(exist_ok=True)
        Image.fromarray(synthetic_tile(2 + k % 2, k)).save(folder / f"{k}.png")
    with pytest.raises(fm.InputError, match="--tile-px 256 or less"):
        fm.her2.train(tmp_path, classes=["low", "high"])
    model = fm.her2.train(tmp_path, classes=["low", "high"], tile_px=128, **quick)
    assert (model.training.tiles, model.training.patients) == (24, None)
    result = fm.her2.score(synthetic_tile(0, 9), model)
    assert result.scored.shape == (2, 2)
    assert "at their magnification" in fm.report.her2.summarize(result)
    with pytest.raises(fm.InputError, match="magnifications cannot be matched"):
        fm.her2.score(synthetic_tile(0, 9), model, pixel_size_um=0.25)
    with pytest.raises(fm.InputError, match="magnifications cannot be matched"):
        fm.her2.evaluate_model(tmp_path, model, pixel_size_um=0.25)

    Image.fromarray(synthetic_tile(0, 7)).save(tmp_path / "low/7.png", dpi=(13_804, 13_804))
    with pytest.raises(fm.InputError, match="no pixel size, though others do"):
        fm.her2.train(tmp_path, classes=["low", "high"], **quick)
