import dataclasses
import json
import multiprocessing
import threading
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise

import numpy as np
import pytest
import tifffile
import torch
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image

import fastmargin as fm
from fastmargin import ops
from fastmargin.duv import warm
from fastmargin.engines.engine import Engine
from fastmargin.io.slides import Band, Slide
from fastmargin.io.unfinished import has_unwritten_space
from fastmargin.learning.trees import fit_trees
from tests import twins
from tests.results import assert_same


def with_settings(model, **changes):
    return dataclasses.replace(model, settings=dataclasses.replace(model.settings, **changes))


class Strips(Slide):
    """Gives a row of cells at a time; `keep` picks which."""

    def __init__(self, pixels, keep=list):
        self.height, self.width, _ = pixels.shape
        self.pixels, self.keep = pixels, keep

    def bands(self, edges, threads):
        for top, bottom in self.keep(list(pairwise(edges))):
            yield Band(top, self.pixels[top:bottom])


@pytest.fixture(scope="module")
def expected(classifier, specimen):
    return classifier.classify(specimen)


@pytest.fixture(scope="module")
def small(specimen):
    return specimen[600:1000, 600:1400]


def test_a_tumour_is_found_where_it_is(expected, specimen):
    assert (expected.label, expected.reason) == ("malignant", None)
    patches = expected.patches
    blue = twins.cell_means(specimen[..., 2] > specimen[..., 1], 400)[patches.row, patches.col]
    pure = abs(blue - 0.5) > 0.4
    assert patches.malignant[pure].tolist() == (blue[pure] > 0.5).tolist()
    assert len(set(patches.malignant[pure])) == 2


def test_patches_are_the_valid_cells_in_row_major_order(expected, specimen):
    row, col = np.nonzero(twins.foreground_fraction(specimen) >= 0.8)
    ys, xs = (twins.cell_edges(side, 400) for side in specimen.shape[:2])
    patches = expected.patches
    assert_array_equal(
        [patches.row, patches.col, patches.y, patches.x, patches.height, patches.width],
        [row, col, ys[row], xs[col], np.diff(ys)[row], np.diff(xs)[col]],
    )
    means = twins.region_means(expected.importance_map, specimen.shape[:2])
    assert_allclose(patches.importance, means[row, col], atol=1e-6)


def test_healthy_tissue_is_benign(classifier):
    assert classifier.classify(fm.duv.synthetic_specimen(2400, 2400, seed=51)).label == "benign"


def test_an_empty_slide_is_indeterminate(classifier):
    result = classifier.classify(np.zeros((900, 900, 3), np.uint8))
    assert (result.label, result.reason, len(result.patches)) == ("indeterminate", "no_tissue", 0)


@pytest.mark.parametrize(
    ("level", "noise"), [(6, 0), (255, 0), (8, 1.5), (240, 2), ((9, 60, 20), 2)]
)
def test_an_even_frame_is_indeterminate(classifier, level, noise):
    frame = np.random.default_rng(0).normal(level, noise, (800, 800, 3)).astype(np.uint8)
    result = classifier.classify(frame)
    assert (result.label, result.reason) == ("indeterminate", "blank")
    assert "one even shade" in fm.report.summarize(result)


def test_scattered_tissue_is_indeterminate(classifier):
    image = fm.duv.synthetic_specimen(800, 1600, fill=1, seed=52)
    image[::3, 400:] = 0
    result = classifier.classify(image)
    assert (result.label, result.reason) == ("indeterminate", "low_coverage")


def test_exactly_four_fifths_of_tissue_makes_a_patch(classifier):
    image = np.full((400, 800, 3), 100, np.uint8)
    image[:80] = 0
    image[80, 400] = 0
    assert classifier.classify(image).patches.col.tolist() == [0]


def test_a_small_tumour_on_a_large_slide_is_indeterminate(classifier):
    image = fm.duv.synthetic_specimen(4000, 4000, fill=1, seed=53)
    image[1200:2400, 1200:2400] = fm.duv.synthetic_specimen(1200, 1200, fill=1, tumour=1, seed=54)
    result = classifier.classify(image)
    assert (result.label, result.reason) == ("indeterminate", "focus")


def test_the_result_says_how_it_was_made(expected, model):
    made, data = expected.provenance, json.loads(json.dumps(expected.to_dict(), allow_nan=False))
    assert (made.model, made.synthetic, made.settings) == (model.fingerprint, True, model.settings)
    assert "auto" not in (made.device, made.engine, made.precision)
    assert (data["schema_version"], data["label"]) == (1, expected.label)
    assert data["patches"]["probability"] == expected.patches.probability.tolist()
    assert {name for name, seconds in data["timings"].items() if not seconds} <= {
        "upload_s",
        "recheck_s",
    }


@pytest.mark.parametrize(
    "given",
    [
        lambda image: (torch.tensor(image), {}),
        lambda image: (torch.tensor(image).permute(2, 0, 1).contiguous().permute(1, 2, 0), {}),
        lambda image: (image[..., ::-1].copy(), {"channel_order": "bgr"}),
        lambda image: (image * np.uint16(257), {}),
        pytest.param(lambda image: (torch.tensor(image).cuda(), {}), marks=pytest.mark.gpu),
        pytest.param(
            lambda image: (pytest.importorskip("cupy").asarray(image), {}), marks=pytest.mark.gpu
        ),
    ],
)
def test_every_kind_of_array_gives_the_same_result(classifier, specimen, expected, given):
    image, options = given(specimen)
    assert_same(classifier.classify(image, **options), expected)


@pytest.mark.parametrize("suffix", ["png", "tif", "jpg"])
def test_a_file_gives_the_result_of_its_pixels(classifier, specimen, tmp_path, suffix):
    path = tmp_path / f"slide.{suffix}"
    Image.fromarray(specimen).save(path, compress_level=1)
    result = classifier.classify(path)
    assert_same(result, classifier.classify(np.asarray(Image.open(path))))
    assert result.provenance.source == str(path)


def test_bands_in_any_order_give_the_whole_images_result(classifier, specimen, expected):
    assert_same(classifier.classify(Strips(specimen, keep=reversed)), expected)


@pytest.mark.parametrize("keep", [lambda bands: bands[:-1], lambda bands: [bands[0], *bands[:-1]]])
def test_a_slide_that_arrives_in_part_gives_no_verdict(classifier, specimen, keep):
    with pytest.raises(fm.ComputeError, match="never arrived"):
        classifier.classify(Strips(specimen, keep))


def test_threads_and_instruction_sets_do_not_change_the_result(model, specimen):
    best, results = ops.active_isa(), []
    for threads, isa in zip((1, 5, 3), ops.supported_isas() * 3, strict=False):
        ops.set_isa(isa)
        with fm.Classifier(model, "cpu", threads=threads) as other:
            results.append(other.classify(specimen))
        assert (results[-1].provenance.threads, results[-1].provenance.isa) == (threads, isa)
    ops.set_isa(best)
    for result in results[1:]:
        assert_same(result, results[0])


@pytest.mark.parametrize(
    "options",
    [
        {"device": "cpu", "precision": "fp32"},
        pytest.param({"device": "cuda", "precision": "fp32"}, marks=pytest.mark.gpu),
        pytest.param({"device": "cuda", "engine": "torch"}, marks=pytest.mark.gpu),
    ],
)
def test_fp32_engines_agree_with_the_plain_one(model, specimen, options):
    plain = fm.classify_wsi(specimen, model, "cpu", engine="torch")
    fused = fm.classify_wsi(specimen, model, **options)
    assert_allclose(fused.patches.probability, plain.patches.probability, atol=1e-5)
    assert_allclose(fused.importance_map, plain.importance_map, atol=1e-4)


def test_patches_cover_the_same_tissue_at_another_pixel_size(model, specimen):
    with fm.Classifier(with_settings(model, pixel_size_um=1.0)) as scaled:
        image = specimen[:1600, :2000]
        usual = scaled.classify(image)
        finer = scaled.classify(image.repeat(2, 0).repeat(2, 1), pixel_size_um=0.5)
        assert_array_equal(finer.patches.x, 2 * usual.patches.x)
        assert set(finer.patches.width) == {800}
        assert finer.foci[0].area_mm2 == pytest.approx(0.16 * finer.foci[0].size)
        with pytest.raises(fm.InputError, match="differ over 8-fold"):
            scaled.classify(image, pixel_size_um=9)


def test_sixteen_bits_on_another_scale_are_refused(classifier, model, small):
    twelve_bit = np.rint(small * (4095 / 255)).astype(np.uint16)
    marked = twelve_bit.copy()
    marked[:20], marked[50, 50] = 65535, 40000  # a white margin and a hot pixel
    for image in (twelve_bit, marked):
        with pytest.raises(fm.InputError, match=r"like 12-bit data.*such as 4095"):
            classifier.classify(image)
    assert classifier.classify(twelve_bit * 0 + 9).reason == "no_tissue"
    with fm.Classifier(with_settings(model, white_level=4095)) as fitting:
        assert_same(fitting.classify(twelve_bit), classifier.classify(small))
        with pytest.raises(fm.InputError, match="pass the model's white_level of 4095"):
            fitting.classify(small * np.uint16(257))


@pytest.mark.parametrize(
    ("image", "cause"),
    [
        (np.zeros((223, 900, 3), np.uint8), "900 × 223 px, but each side must be at least 224"),
        (np.zeros((900, 900), np.uint8), "must have shape"),
        (np.zeros((900, 900, 3), np.float32), "not float32"),
        (None, "NoneType"),
        ("absent.png", "absent.png: no such file"),
    ],
)
def test_bad_input_is_named(classifier, image, cause):
    with pytest.raises(fm.InputError, match=cause):
        classifier.classify(image)


@pytest.mark.parametrize("suffix", ["png", "tif", "jpg"])
def test_a_truncated_file_gives_no_verdict(classifier, specimen, tmp_path, suffix):
    path = tmp_path / f"slide.{suffix}"
    Image.fromarray(specimen).save(path, compress_level=1)
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 9 // 10])
    with pytest.raises(fm.InputError, match=r"truncated|cut short"):
        classifier.classify(path)


def test_a_file_that_its_writer_left_half_filled_is_not_benign(classifier, tmp_path):
    pixels = tifffile.memmap(tmp_path / "half.tif", shape=(1600, 800, 3), dtype="uint8")
    pixels[:800] = fm.duv.synthetic_specimen(800, 800, fill=1, seed=60)
    if not has_unwritten_space(tmp_path / "half.tif"):
        pytest.skip("this file system does not show unwritten space")
    result = classifier.classify(tmp_path / "half.tif")
    assert (result.label, result.reason) == ("indeterminate", "unwritten_space")
    assert "never written" in fm.report.summarize(result)
    assert classifier.classify(pixels).label == "benign"


def test_features_that_are_not_finite_give_no_verdict_and_no_lasting_harm(
    model, specimen, monkeypatch
):
    with fm.Classifier(model, "cpu") as own:
        before, right = own.classify(specimen), Engine.__call__
        with monkeypatch.context() as patch:
            patch.setattr(Engine, "__call__", lambda self, images: right(self, images) / 0)
            with pytest.raises(fm.ComputeError, match="not finite"):
                own.classify(specimen)
        assert_same(own.classify(specimen), before)


def test_threads_may_share_a_classifier(classifier, small):
    images = [small, small[::-1], small[:, ::-1]] * 2
    with ThreadPoolExecutor(3) as pool:
        for image, result in zip(images, list(pool.map(classifier.classify, images)), strict=True):
            assert_same(result, classifier.classify(image))


def test_closing_ends_the_threads(model, small):
    before = set(threading.enumerate())
    with fm.Classifier(model) as own:
        own.classify(small)
    assert set(threading.enumerate()) <= before
    with pytest.raises(fm.DeviceError, match="closed"):
        own.classify(small)


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_after_a_fork_the_old_classifier_says_why_not_and_a_new_one_works(classifier, model, small):
    def child():
        with pytest.raises(fm.DeviceError, match="fork"):
            classifier.classify(small)
        assert len(fm.classify_wsi(small, model, "cpu").patches) == 2

    fm.classify_wsi(small, model, "cpu")
    process = multiprocessing.get_context("fork").Process(target=child, daemon=True)
    process.start()
    process.join(60)
    assert process.exitcode == 0


def test_classify_wsi_reuses_its_engines_until_the_file_changes(
    model, small, tmp_path, monkeypatch
):
    built = []
    monkeypatch.setattr(
        warm, "Classifier", lambda *a, **k: built.append(a) or fm.Classifier(*a, **k)
    )
    fm.release_engines()
    path = tmp_path / "model.fmm"
    model.save(path)
    for source in (path, str(path), model, fm.Model.load(path)):
        assert fm.classify_wsi(small, source).threshold == 0.15
    assert len(built) == 1
    with_settings(model, score_threshold=0.25).save(path)
    assert fm.classify_wsi(small, path).threshold == 0.25


def test_without_a_model_the_error_says_how_to_get_one(small):
    for source in (None, "absent.fmm"):
        with pytest.raises(fm.ModelError, match=r"fastmargin train labels\.csv"):
            fm.classify_wsi(small, source)


def test_a_model_that_does_not_match_its_networks_is_refused(model):
    with pytest.raises(fm.ModelError, match=r"other weights of resnet50\.tv_in1k"):
        fm.Classifier(dataclasses.replace(model, feature_sha256="0" * 64))
    narrow = fit_trees(np.eye(4, dtype=np.float32), np.arange(4) < 2, threads=1)
    with pytest.raises(fm.ModelError, match="take 4 features"):
        fm.Classifier(dataclasses.replace(model, trees=narrow))
    with pytest.raises(fm.ModelError, match="cannot read the model's trees"):
        fm.Classifier(dataclasses.replace(model, trees=b"{}"))
