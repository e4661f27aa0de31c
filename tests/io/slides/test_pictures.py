"""JPEG, PNG and BMP."""

import struct

import cv2
import imagecodecs
import numpy as np
import pytest
import pyvips
from PIL import Image

from fastmargin.io.slides.formats import bmp
from tests.io.slides.helpers import noise, ramps, read, refusal


@pytest.mark.parametrize(
    "options", [{"subsampling": 0}, {"subsampling": 2}, {"progressive": True}, {"keep_rgb": True}]
)
def test_jpeg_matches_pillow_exactly(tmp_path, options):
    Image.fromarray(noise()).save(path := tmp_path / "slide.jpg", **options)
    np.testing.assert_array_equal(read(path), Image.open(path))


@pytest.mark.parametrize("damage", ["closed early", "a hole", "zero-filled"])
def test_damaged_jpeg_data_is_not_filled_with_grey(tmp_path, damage):
    data = bytes(imagecodecs.jpeg8_encode(noise()))
    half = len(data) // 2
    rest = {
        "closed early": data[-2:],
        "a hole": data[half + 500 :],
        "zero-filled": bytes(len(data) - half),
    }
    (path := tmp_path / "slide.jpg").write_bytes(data[:half] + rest[damage])
    assert "corrupt" in refusal(path)


@pytest.mark.parametrize("progressive", [False, True])
def test_a_blank_jpeg_is_not_too_small_to_be_whole(tmp_path, progressive):
    picture = Image.new("L", (2000, 2000))
    picture.save(path := tmp_path / "slide.jpg", optimize=True, progressive=progressive)
    assert not read(path, channels=[0, 0, 0]).any()


def test_cmyk_jpeg_is_refused(tmp_path):
    Image.fromarray(ramps()).convert("CMYK").save(path := tmp_path / "slide.jpg")
    assert "unsupported colour space CMYK" in refusal(path)


def test_12_bit_jpeg_is_refused(tmp_path):
    data = imagecodecs.jpeg8_encode(noise(dtype=np.uint16) >> 4, bitspersample=12)
    (path := tmp_path / "slide.jpg").write_bytes(data)
    assert "precision" in refusal(path)


def test_16_bit_png_keeps_every_bit(tmp_path):
    image = noise(dtype=np.uint16)
    (path := tmp_path / "slide.png").write_bytes(imagecodecs.png_encode(image))
    np.testing.assert_array_equal(read(path), image, strict=True)


def test_interlaced_png_is_read(tmp_path):
    pyvips.Image.new_from_array(noise()).pngsave(path := tmp_path / "slide.png", interlace=True)
    np.testing.assert_array_equal(read(path), noise())


@pytest.mark.parametrize("edges", [[0, 1500], [0, 1, 2, 700, 701, 1499, 1500]])
def test_png_streams_in_bands_of_any_height(tmp_path, edges):
    Image.fromarray(image := noise(1500, 40)).save(path := tmp_path / "slide.png")
    np.testing.assert_array_equal(read(path, edges), image)


@pytest.mark.parametrize("where", [0.1, 0.5, 0.99])
def test_a_changed_byte_in_png_data_is_refused(tmp_path, where):
    data = bytearray(imagecodecs.png_encode(noise(), level=0))
    data[int(len(data) * where)] ^= 0x10
    (path := tmp_path / "slide.png").write_bytes(data)
    assert "corrupt" in refusal(path)


@pytest.mark.parametrize("suffix", ["png", "bmp", "tif"])
def test_a_palette_gives_its_colours(tmp_path, suffix):
    picture = Image.fromarray(ramps()).quantize(50)
    picture.save(path := tmp_path / f"slide.{suffix}")
    np.testing.assert_array_equal(read(path), np.asarray(picture.convert("RGB")), strict=True)


@pytest.mark.parametrize("direction", [1, -1])
def test_bmp_rows_are_upright_in_either_order(tmp_path, monkeypatch, direction):
    monkeypatch.setattr(bmp, "_STRIP_PIXELS", 1000)
    data = bytearray(cv2.imencode(".bmp", noise()[::direction, :, ::-1])[1])
    struct.pack_into("<i", data, 22, 70 * direction)
    (path := tmp_path / "slide.bmp").write_bytes(data)
    np.testing.assert_array_equal(read(path), noise())


def test_the_padding_byte_of_a_32_bit_bmp_is_not_alpha(tmp_path):
    Image.fromarray(image := noise(channels=4)).save(path := tmp_path / "slide.bmp")
    np.testing.assert_array_equal(read(path), image[..., :3])
