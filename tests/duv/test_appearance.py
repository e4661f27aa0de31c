import numpy as np
import pytest
from PIL import Image
from scipy import ndimage

import fastmargin as fm
from fastmargin.duv.appearance import strays
from fastmargin.ops.scanning import Scan

SPOILT = {
    "red against blue": lambda image: image[..., ::-1],
    "sharpness": lambda image: ndimage.uniform_filter1d(image, 9, axis=0),
    "saturation|detail": lambda image: (image * 5.0).clip(0, 255).astype(np.uint8),
    "brightness": lambda image: image // 4,
}


@pytest.fixture(scope="module")
def healthy():
    return fm.duv.synthetic_specimen(800, 800, fill=1, seed=70)


@pytest.mark.parametrize("measure", SPOILT)
def test_a_spoilt_slide_is_not_benign_and_keeps_its_patches(classifier, healthy, measure):
    assert classifier.classify(healthy).label == "benign"
    result = classifier.classify(SPOILT[measure](healthy))
    assert (result.label, result.reason) == ("indeterminate", "unlike_training")
    assert any(word in result.likeness.measure for word in measure.split("|"))
    assert np.isfinite(result.patches.probability).sum() == 4
    assert "unlike the training slides" in fm.report.summarize(result)


def test_half_a_slide_out_of_focus_is_refused(classifier, healthy):
    image = np.hstack([healthy[:, :400], SPOILT["sharpness"](healthy)[:, 400:]])
    assert classifier.classify(image).reason == "unlike_training"


def test_ordinary_unseen_slides_pass(tiny_model):
    for seed in range(30, 36):
        image = fm.duv.synthetic_specimen(700, 700, tumour=seed % 3 / 2, seed=seed)
        assert fm.classify_wsi(image, tiny_model, precision="fp32").likeness.distance < 1


def test_a_synthetic_model_refuses_real_slides(shared, classifier):
    folder = shared / "data"
    surfaces = [Image.open(path).convert("RGB") for path in folder.glob("duv_figures/surfaces/*")]
    images = [np.asarray(surface.resize((1200, 1200))) for surface in surfaces]
    results = [classifier.classify(image) for image in (*images, min(folder.glob("ucsb*/*.jpg")))]
    assert [result.reason for result in results] == ["unlike_training"] * 7


def test_glare_on_enough_patches_to_hide_a_tumour_is_not_benign(classifier):
    image = fm.duv.synthetic_specimen(1200, 1200, fill=1, seed=70)
    image[:400, :400] = 255
    assert classifier.classify(image).label == "benign"  # one of nine stays under the threshold
    image[:400, 400:800] = 255
    result = classifier.classify(image)
    assert (result.reason, result.likeness.unlike_patches) == ("unlike_training", (0, 1))
    assert "2 of 9 patches" in fm.report.summarize(result)


def test_one_faulty_training_slide_is_set_apart():
    sheet = fm.duv.synthetic_specimen(400, 12 * 400, fill=1)
    sheet[:, 1200:1600] = sheet[:, 1200:1600, ::-1].copy()
    totals = Scan.blank(sheet.shape[:2], sheet, texture_step_px=3)
    totals.add(sheet)
    assert strays(list(totals.texture[0, :, None]), range(12)) == [3]
