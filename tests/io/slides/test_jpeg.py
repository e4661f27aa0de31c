"""The two ways in which a large JPEG is decoded beside other work."""

import gc
import threading
import weakref

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from fastmargin import InputError
from fastmargin.io.slides import open_slide
from fastmargin.io.slides.formats import jpeg, jpeg_restarts
from tests.io.slides.helpers import noise, read, refusal


@pytest.fixture
def path(tmp_path, monkeypatch):
    monkeypatch.setattr(jpeg, "_FEW_PIXELS", 0)
    monkeypatch.setattr(jpeg_restarts, "_STRIP_STEPS", 2)
    return tmp_path / "slide.jpg"


@given(
    height=st.integers(33, 300),
    width=st.integers(8, 70),
    subsampling=st.sampled_from([0, 1, 2]),
    mode=st.sampled_from(["RGB", "L"]),
    restarts=st.sampled_from(["restart_marker_rows", "restart_marker_blocks"]),
    interval=st.integers(0, 3),
)
def test_any_restart_interval_gives_pillows_pixels(
    path, height, width, subsampling, mode, restarts, interval
):
    picture = Image.fromarray(noise(height, width)).convert(mode)
    picture.save(path, subsampling=subsampling, **{restarts: interval})
    if restarts.endswith("rows") and interval == 1:
        assert len(jpeg_restarts.restart_strips(path.read_bytes())[0]) > 1
    channels = None if mode == "RGB" else [0, 0, 0]
    np.testing.assert_array_equal(read(path, channels=channels), Image.open(path).convert("RGB"))


@pytest.mark.parametrize("options", [{}, {"progressive": True, "restart_marker_rows": 1}])
def test_a_band_is_final_when_it_arrives(path, options):
    Image.fromarray(noise(2000, 600)).save(path, **options)
    bands = open_slide(path).bands([*range(0, 2000, 100), 2000], 2)
    arrived = np.concatenate([band.pixels.copy() for band in bands])
    np.testing.assert_array_equal(arrived, Image.open(path))


def test_the_first_band_does_not_wait_for_the_last(path, monkeypatch):
    Image.fromarray(noise(200)).save(path)
    has_arrived = threading.Event()

    def decode(data, samples, out):
        out[:150] = 7
        assert has_arrived.wait(30)
        out[150:] = 9

    monkeypatch.setattr(jpeg, "decode_jpeg", decode)
    bands = open_slide(path).bands([0, 100, 200], 2)
    assert (next(bands).pixels == 7).all()
    has_arrived.set()
    assert (next(bands).pixels[50:] == 9).all()


@pytest.mark.parametrize("rows", [0, 1])
@pytest.mark.parametrize("damage", ["cut", "zero-filled", "a hole", "bytes to spare"])
def test_damage_is_found_in_any_part(path, rows, damage):
    Image.fromarray(noise(300)).save(path, restart_marker_rows=rows)
    data = path.read_bytes()
    for at in (len(data) // 4, len(data) - 400):
        damaged = {
            "cut": data[:at],
            "zero-filled": data[:at].ljust(len(data), b"\0"),
            "a hole": data[:at] + data[at + 300 :],
            "bytes to spare": data[:at] + bytes(300) + data[at:],
        }
        path.write_bytes(damaged[damage])
        assert "corrupt" in refusal(path)


@pytest.mark.parametrize("threads", [1, 2])
def test_it_is_decoded_once_within_a_with_block_and_not_held_outside(path, monkeypatch, threads):
    Image.fromarray(noise(200)).save(path)
    decode, calls = jpeg.decode_jpeg, []
    monkeypatch.setattr(jpeg, "decode_jpeg", lambda *a, **k: calls.append(1) or decode(*a, **k))

    def decodes(slide):
        calls.clear()
        for edges in ([0, 100, 200], [0, 30, 200]):
            pixels = np.concatenate([band.pixels for band in slide.bands(edges, threads)])
            np.testing.assert_array_equal(pixels, Image.open(path))
        return len(calls)

    with open_slide(path) as slide:
        assert decodes(slide) == 1
        path.write_bytes(path.read_bytes() + b" ")
        with pytest.raises(InputError, match="changed while being read"):
            decodes(slide)
    assert decodes(open_slide(path)) == 2


@pytest.mark.parametrize("threads", [1, 2])
def test_its_pixels_are_freed_on_closing_without_the_garbage_collector(path, request, threads):
    Image.fromarray(noise(200)).save(path)
    gc.disable()
    request.addfinalizer(gc.enable)
    with open_slide(path) as slide:
        (band,) = slide.bands([0, 200], threads)
        pixels = weakref.ref(band.pixels if band.pixels.base is None else band.pixels.base)
        del band
        assert pixels() is not None
    assert pixels() is None
