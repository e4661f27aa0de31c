"""The study on public H&E images. Run with -s, these print the figures of docs/validation.md."""

import csv
import dataclasses

import numpy as np
import pytest
from PIL import Image, ImageFilter

import fastmargin as fm
from fastmargin.duv.study.study import Study
from fastmargin.report.duv import summarize_evaluation

pytestmark = pytest.mark.slow

OPTIONS = {"importance_network": "densenet121.ra_in1k"}


@pytest.fixture(scope="module")
def table(shared):
    return shared / "data/ucsb_breast/labels.csv"


@pytest.fixture(scope="module")
def rows(table):
    listed = csv.DictReader(table.read_text().splitlines())
    return [(table.parent / row["file"], row["label"], row["patient"]) for row in listed]


@pytest.fixture(scope="module")
def found(table):
    return fm.duv.evaluate(table, tune=0.95, **OPTIONS)


def written(path, rows):
    path.write_text("\n".join(["file,label,patient", *(",".join(map(str, r)) for r in rows)]))
    return path


def test_fusion_is_in_the_oracles_range_and_few_slides_are_refused(found):
    print(summarize_evaluation(found))
    assert found.methods["fusion"].auc >= 0.9
    assert found.methods["fusion"].sensitivity >= 0.88
    assert found.safeguards["unlike_training"] <= len(found.slides) / 20


def test_shuffled_labels_are_not_learnt(rows, tmp_path):
    files, labels, patients = zip(*rows, strict=True)
    shuffled = zip(files, np.random.default_rng(0).permutation(labels), patients, strict=True)
    fusion = fm.duv.evaluate(written(tmp_path / "t.csv", shuffled), **OPTIONS).methods["fusion"]
    print(f"AUC with shuffled labels: {fusion.auc:.2f}")
    assert abs(fusion.auc - 0.5) < 0.19  # two standard errors, for 17 slides against 23


def test_int8_costs_little_auc(found, table):
    rounded = fm.duv.evaluate(table, precision="int8", device="cpu", **OPTIONS)
    print(summarize_evaluation(rounded))
    assert rounded.computed["precision"] == "int8"
    assert rounded.methods["fusion"].auc >= found.methods["fusion"].auc - 0.02


@pytest.mark.parametrize(
    "spoil",
    [
        lambda image: image[..., ::-1],
        lambda image: np.asarray(Image.fromarray(image).filter(ImageFilter.GaussianBlur(4))),
        lambda image: (image * 1.6).clip(0, 255).astype(np.uint8),
    ],
    ids=["swapped", "blurred", "saturated"],
)
def test_every_spoilt_slide_of_an_unseen_patient_is_refused(found, table, rows, spoil):
    study, folds = Study(table, **OPTIONS), np.array([slide.fold for slide in found.slides])
    for fold in np.unique(folds):
        appearance = study.appearance(np.flatnonzero(folds != fold))
        for case in np.flatnonzero(folds == fold):
            image = spoil(np.asarray(Image.open(rows[case][0])))
            totals = fm.ops.scanning.Scan.blank(image.shape[:2], image, texture_step_px=3)
            totals.add(image)
            assert appearance.compare(totals.texture[totals.fraction() >= 0.8]).distance > 1


def test_labels_do_not_depend_on_the_precision(found, rows, tmp_path):
    """200 slides of 3 × 3 patches from unseen patients; every other one is a close call."""
    unseen = [slide.fold == 1 for slide in found.slides]
    taught = [row for row, out in zip(rows, unseen, strict=True) if not out]
    model = fm.duv.train(written(tmp_path / "t.csv", taught), **OPTIONS)
    print(model.training.agreement)
    random, pool = np.random.default_rng(0), []
    for path in [row[0] for row, out in zip(rows, unseen, strict=True) if out]:
        image, corners = np.asarray(Image.open(path)), random.integers(0, (368, 496), (25, 2))
        pool += [np.rot90(image[y : y + 400, x : x + 400], x) for y, x in corners]

    def mosaic(patches, across):
        return np.vstack(
            [np.hstack(patches[k : k + across]) for k in range(0, len(patches), across)]
        )

    slides, expected = [], []
    with fm.Classifier(model, "cpu", "fp32") as exact:
        chance = exact.classify(mosaic(pool, 25)).patches.probability
        benign, malignant = np.flatnonzero(chance < 0.5), np.flatnonzero(chance > 0.5)
        borderline = np.argsort(abs(chance - 0.5))[: len(pool) // 8]
        while len(slides) < 200:
            is_close = len(slides) % 2 == 0
            some = (benign, 6), (borderline, 3)
            if not is_close:
                some = (malignant, 7), (np.arange(len(pool)), 2)
            chosen = random.permutation(np.concatenate([random.choice(*each) for each in some]))
            result = exact.classify(mosaic([pool[k] for k in chosen], 3))
            if is_close == (abs(result.score - result.threshold) * 9 <= 2):
                slides.append([pool[k] for k in chosen])
                expected.append((result.label, result.reason))

    assert {"benign", "malignant"} <= {label for label, _ in expected[::2]}
    for share in (0.0, 1.0):  # auto is bf16 where the processor has it, and then int8
        agreement = {
            name: dataclasses.replace(each, share=share)
            for name, each in model.training.agreement.items()
        }
        training = dataclasses.replace(model.training, agreement=agreement)
        with fm.Classifier(dataclasses.replace(model, training=training), "cpu") as classifier:
            results = list(classifier.classify_many(mosaic(slide, 3) for slide in slides))
        again = [sum(result.rechecked for result in results[k::2]) for k in (0, 1)]
        print(f"{classifier.provenance.precision}: patches rechecked, close and clear: {again}")
        assert [(result.label, result.reason) for result in results] == expected
