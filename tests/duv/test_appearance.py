import numpy as np
import pytest
from PIL import Image
from scipy import ndimage

import fastmargin as fm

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
