import numpy as np
import pytest
import tifffile
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from fastmargin import InputError
from fastmargin.io.annotations import mask_files, masks, read_outlines

CLASSES = {"1": "a", "2": "b", "#ff0000": "a", "0": "b"}
MASK = np.zeros((40, 60), np.uint8)
MASK[10:30, 20:40] = 1


def paletted(indices, palette):
    image = Image.fromarray(indices)
    image.putpalette(palette)
    return image


@pytest.fixture
def read(tmp_path):
    def read(content, kind="PNG", size=(400, 600), default="a"):
        if isinstance(content, np.ndarray) and kind == "TIFF":
            tifffile.imwrite(tmp_path / "mask", content, compression="zlib")
        else:
            image = content if isinstance(content, Image.Image) else Image.fromarray(content)
            image.save(tmp_path / "mask", kind)
        return read_outlines(tmp_path / "mask", CLASSES, size, default=default)

    return read


@pytest.mark.parametrize(
    ("content", "kind"),
    [
        *((each, kind) for each in (MASK, MASK * 255, MASK > 0) for kind in ("PNG", "TIFF", "BMP")),
        (MASK * np.uint16(65535), "PNG"),
        (MASK.astype(np.int32), "TIFF"),
        (MASK.astype(np.float32), "TIFF"),
        (np.dstack([MASK * 255] * 3), "PNG"),
        (np.dstack([MASK * 255, MASK * 0, MASK * 0]), "PNG"),
        (np.dstack([MASK * 0 + 255] * 3 + [MASK * 255]), "PNG"),
        (paletted(MASK, [255, 255, 255, 0, 200, 0]), "PNG"),  # QuPath's has a white background
        (paletted(MASK, [255, 255, 255, 0, 200, 0]), "TIFF"),
        (paletted(1 - MASK, [255, 255, 255, 0, 0, 0]), "PNG"),
    ],
)
def test_one_mask_reads_alike_however_it_was_saved(read, content, kind):
    outlines = read(content, kind)
    cover = outlines.cover([(100, 200, 200, 200), (95, 195, 10, 10), (300, 0, 200, 999)])
    assert cover["a"].tolist() == [1, 0.25, 0]
    assert (outlines.classes, outlines.polygons) == (("a",), None)


def test_a_blank_mask_with_a_white_background_covers_nothing(read):
    assert read(paletted(MASK * 0, [255, 255, 255, 0, 200, 0])).classes == ()


@pytest.mark.parametrize("size", [(40, 60), (1279, 1900), (1290, 1940), (20, 30)])
def test_a_mask_may_be_at_any_scale_however_its_sides_were_rounded(read, size):
    assert read(MASK, size=size).cover([(0, 0, *size)])["a"] == pytest.approx(1 / 6)


@pytest.mark.parametrize(
    ("content", "options", "cause"),
    [
        (MASK.T, {}, "the mask is 40 × 60 pixels, which is not the shape of the image's 600 × 400"),
        (MASK[:-2], {}, "not the shape"),
        (MASK * 3, {}, "the mask holds 3; beside 0"),
        (MASK * 255, {"default": None}, "the mask holds 255"),
        (np.where(np.eye(40, 60), 128, MASK * 255).astype(np.uint8), {}, "128, 255.*no grey"),
        (np.dstack([MASK * 0, MASK * 255, MASK]), {}, "holds #00ff01"),
        (np.where(MASK, np.nan, 0), {"kind": "TIFF"}, "holds nan"),
        (MASK, {"kind": "JPEG"}, "JPEG blurs"),
        (np.stack([MASK, MASK]), {"kind": "TIFF"}, "one channel"),
    ],
)
def test_a_mask_that_could_be_misread_is_refused(read, content, options, cause):
    with pytest.raises(InputError, match=cause):
        read(content, **options)


def test_noise_is_refused_before_it_fills_memory(read, monkeypatch):
    monkeypatch.setattr(masks, "MAX_RUNS", 10)
    with pytest.raises(InputError, match="no mask"):
        read(MASK)


@given(st.integers(0, 999))
def test_cover_is_the_mean_of_the_enlarged_mask(read, monkeypatch, seed):
    monkeypatch.setattr(mask_files, "_BAND_PIXELS", 20)
    monkeypatch.setattr(masks, "_ROWS_AT_ONCE", 30)
    random = np.random.default_rng(seed)
    mask = random.integers(0, 3, (7, 9), np.uint8)
    large = np.pad(np.kron(mask, np.ones((3, 3))), 30)
    boxes = random.integers((-9, -9, 1, 1), (25, 30, 20, 20), (20, 4))
    cover = read(mask, size=(21, 27)).cover(boxes)
    for value, label in ((1, "a"), (2, "b")):
        means = [(large[y + 30 :, x + 30 :][:h, :w] == value).mean() for y, x, h, w in boxes]
        np.testing.assert_allclose(cover[label], means, atol=1e-8)
