"""Against the reference implementation, on public images of real tissue."""

import contextlib
import csv
import importlib.util

import numpy as np
import pytest
import timm
import xgboost
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image
from sklearn.metrics import roc_auc_score

import fastmargin as fm
from fastmargin.duv.backends import open_backend
from fastmargin.engines.plan import choose
from fastmargin.networks.weights import Weights
from tests.features import features_of

DENSENET = "densenet121.ra_in1k"


@pytest.fixture(scope="module")
def oracle(shared):
    spec = importlib.util.spec_from_file_location("oracle", shared / "reference/duv_oracle.py")
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    module.networks = module.feature_network(), timm.create_model(DENSENET, pretrained=True).eval()
    return module


@pytest.fixture(scope="module")
def exact():
    weights = Weights.published("resnet50.tv_in1k"), Weights.published(DENSENET)
    with contextlib.closing(
        open_backend(choose("auto", "auto", "fp32"), None, *weights)
    ) as backend:
        yield backend


def read(path):
    return np.asarray(Image.open(path).convert("RGB"))


def assert_matches(oracle, exact, image, patch_size):
    expected = oracle.describe(image, *oracle.networks, patch_size)
    fraction = oracle.foreground_fraction(image, patch_size)
    assert_array_equal(fm.ops.foreground_fraction(image, patch_size), fraction)

    _, features, found = features_of(image, exact, fm.duv.Settings(patch_size=patch_size))
    assert_array_equal(found.valid, expected.valid)
    feature_error = np.abs(features - expected.features).max(1) / expected.features.max(1)
    heat = (found.heat - found.heat.min()) / np.ptp(found.heat)
    importance = fm.ops.region_means(heat, image.shape[:2], patch_size)[found.valid]
    print(f"errors: {feature_error.max():.1e} {np.abs(importance - expected.importance).max():.1e}")
    assert feature_error.max() < 1e-4
    assert_allclose(importance, expected.importance, atol=1e-3)


@pytest.mark.parametrize(
    "name", ["ldm_left", "ldm_right", "rands", "vit_left", "vit_project", "vit_right"]
)
def test_real_duv_surfaces_match(shared, oracle, exact, name):
    assert_matches(oracle, exact, read(shared / f"data/duv_figures/surfaces/{name}.png"), 90)


@pytest.mark.parametrize("size", [(224, 224), (225, 599), (601, 777), (768, 896)])
def test_odd_sizes_match(shared, oracle, exact, size):
    image = read(shared / "data/ucsb_breast/ytma10_010704_malignant1_ccd.jpg")
    assert_matches(oracle, exact, image[: size[0], : size[1]], 400)


@pytest.mark.slow
def test_every_h_and_e_image_matches(shared, oracle, exact):
    for path in sorted((shared / "data/ucsb_breast").glob("*.jpg")):
        assert_matches(oracle, exact, read(path), 400)


@pytest.mark.slow
def test_unseen_patients_are_classified_as_well_as_by_the_oracle(shared, oracle, tmp_path):
    """Each of the seven patient groups is held out in turn, for us and for the oracle."""
    folder = shared / "data/ucsb_breast"
    rows = list(csv.DictReader((folder / "labels.csv").read_text().splitlines()))
    truth = np.array([row["label"] == "malignant" for row in rows])
    patient = np.array([row["patient"] for row in rows])
    images = [read(folder / row["file"]) for row in rows]
    described = [oracle.describe(image, *oracle.networks) for image in images]
    augmented = []
    for image, slide in zip(images, described, strict=True):
        down, across = oracle.grid(*image.shape[:2])
        cells = [image[down[i], across[j]] for i, j in np.argwhere(slide.valid)]
        turned = [np.rot90(side, k) for c in cells for side in (c, c[::-1]) for k in range(4)]
        augmented.append(oracle.features(oracle.networks[0], turned))

    ours, theirs, agree = np.zeros(len(rows)), np.zeros(len(rows)), []
    for held_out in np.unique(patient):
        train, test = np.flatnonzero(patient != held_out), np.flatnonzero(patient == held_out)
        trees = xgboost.XGBClassifier().fit(
            np.concatenate([augmented[i] for i in train]),
            np.concatenate([[truth[i]] * len(augmented[i]) for i in train]),
        )
        lines = [f"{folder / rows[i]['file']},{rows[i]['label']}" for i in train]
        (tmp_path / "labels.csv").write_text("\n".join(["file,label", *lines]))
        model = fm.duv.train(tmp_path / "labels.csv", importance_network=DENSENET)
        for i in test:
            probability = trees.predict_proba(described[i].features)[:, 1]
            theirs[i] = oracle.malignant_fraction(probability, described[i].importance)
            result = fm.classify_wsi(folder / rows[i]["file"], model)
            in_fp32 = fm.classify_wsi(folder / rows[i]["file"], model, precision="fp32")
            ours[i] = result.score
            agree.extend(result.patches.malignant == in_fp32.patches.malignant)

    def figures(score):
        called = score > 0.15
        return np.array(
            [np.mean(called == truth), called[truth].mean(), roc_auc_score(truth, score)]
        )

    print(f"accuracy, sensitivity, AUC: {figures(ours)}; the oracle's: {figures(theirs)}")
    print(f"patch labels equal to fp32's: {sum(agree)} of {len(agree)}")
    # The margins are two slides of the 40, one of the 17 malignant, and 0.03.
    assert (figures(ours) >= figures(theirs) - [0.051, 0.06, 0.03]).all()
    assert np.mean(agree) >= 0.97
