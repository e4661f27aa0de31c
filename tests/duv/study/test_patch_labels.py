import json

import numpy as np
import pytest
import shapely
from PIL import Image

import fastmargin as fm
from fastmargin.duv.study.cohort import read_cohort


def outlines(path, **boxes):
    features = [
        {
            "type": "Feature",
            "geometry": shapely.box(*box).__geo_interface__,
            "properties": {"classification": {"name": name}},
        }
        for name, box in boxes.items()
    ]
    path.write_text(json.dumps({"type": "FeatureCollection", "features": features}))


@pytest.fixture
def cells(tmp_path):
    """The label of a slide of 1 × 4 cells with these outlines, and its cells' labels."""
    for name in "ab":
        Image.new("RGB", (1600, 400), (9, 99, ord(name))).save(tmp_path / f"{name}.png")

    def read(label="", settings=(), **boxes):
        outlines(tmp_path / "a.geojson", **boxes)
        rows = ["file,label,outlines", f"a.png,{label},a.geojson", "b.png,benign,"]
        (tmp_path / "labels.csv").write_text("\n".join(rows))
        cohort = read_cohort(tmp_path / "labels.csv", dict(settings), None)
        return cohort.labels[0], cohort.cell_labels[0].ravel().tolist()

    return read


def test_a_patch_with_a_little_tumour_is_taught_as_neither(cells):
    assert cells(Tumor=(200, 0, 900, 400)) == ("malignant", [1, 1, -1, 0])
    assert cells(settings={"min_overlap": 0.25}, Tumor=(200, 0, 900, 400))[1] == [1, 1, 1, 0]


def test_where_benign_tissue_is_outlined_the_rest_is_unknown(cells):
    assert cells(Tumor=(0, 0, 400, 400), Normal=(1200, 0, 1600, 400))[1] == [1, -1, -1, 0]


def test_outlines_that_contradict_the_label_are_refused(cells):
    with pytest.raises(fm.InputError, match=r"line 2: .*benign, but a\.geojson outlines a tumour"):
        cells("benign", Tumor=(0, 0, 400, 400))
    with pytest.raises(fm.InputError, match="outlines no tumour"):
        cells("malignant", Normal=(0, 0, 400, 400))


def test_outlines_teach_that_the_rest_of_a_malignant_slide_is_benign(tmp_path, options):
    healthy, tumour = (fm.duv.synthetic_specimen(512, 512, tumour=t, fill=1) for t in (0, 1))
    Image.fromarray(np.hstack([tumour, healthy])).save(tmp_path / "half.bmp")
    Image.fromarray(np.uint8([[255, 0]]).repeat(64, 0).repeat(64, 1)).save(tmp_path / "mask.png")
    table = tmp_path / "labels.csv"
    table.write_text("file,label,Tumour mask\nhalf.bmp,tumor,mask.png")
    model = fm.duv.train(table, **options)
    assert model.training.slides[0].patches == {"benign": 16, "malignant": 16}
    patches = fm.classify_wsi(tmp_path / "half.bmp", model, precision="fp32").patches
    assert patches.malignant.tolist() == (patches.x < 512).tolist()


@pytest.fixture
def class_folders(tmp_path):
    def cut(side):
        for tumour, label in enumerate(("Normal", "Tumor")):
            (tmp_path / label).mkdir()
            sheet = fm.duv.synthetic_specimen(128, 128 * 8, tumour=tumour, fill=1)
            for k, patch in enumerate(np.hsplit(sheet, 8)):
                Image.fromarray(patch).resize(side(k)).save(tmp_path / label / f"{k}.bmp")
        return tmp_path

    return cut


def test_ready_cut_patches_set_the_patch_size_and_train_a_model(class_folders, tiny_options):
    model = fm.duv.train(class_folders(lambda k: (128, 128)), **tiny_options)
    assert (model.training.ready_cut, model.settings.patch_size) == (True, 128)
    for tumour, label in enumerate(("benign", "malignant")):
        slide = fm.duv.synthetic_specimen(384, 384, tumour=tumour, fill=1)
        assert fm.classify_wsi(slide, model, precision="fp32").label == label


def test_a_short_patch_from_a_slides_edge_changes_nothing(class_folders):
    cohort = read_cohort(class_folders(lambda k: (256, 200 if k == 7 else 256)), {}, None)
    assert (cohort.ready_cut, cohort.settings.patch_size) == (True, 256)


def test_resized_patches_keep_the_setting_and_need_patients_to_evaluate(class_folders, options):
    folder = class_folders(lambda k: (90, 90 + k % 2))
    assert read_cohort(folder, {}, None).settings.patch_size == 400
    assert fm.duv.train(folder, **options).settings.patch_size == 128
    with pytest.raises(fm.InputError, match="ready-cut patches need their patients"):
        fm.duv.evaluate(folder, **options)
    with pytest.raises(fm.InputError, match="tuning needs whole slides"):
        fm.duv.train(folder, tune=0.9, **options)


def test_the_real_duv_patches_train(shared, tiny_options):
    model = fm.duv.train(shared / "data/duv_figures/patches.csv", **tiny_options)
    assert sum(slide.patches["malignant"] for slide in model.training.slides) == 28
