"""What holds for every format."""

import gc
import os
import subprocess
import sys
import threading
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fastmargin import MissingExtraError
from fastmargin.errors import InputError
from fastmargin.io.slides import open_slide
from tests.io.slides.helpers import assert_close, noise, ramps, read, refusal
from tests.io.slides.writers import WRITERS


@pytest.fixture(params=WRITERS)
def path(request, tmp_path):
    """A file of each format, under an awkward name with the wrong suffix."""
    path = tmp_path / "côté gauche [1].gif"
    WRITERS[request.param](path, ramps())
    return path


def run_python(code, *arguments):
    command = [sys.executable, "-c", code, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, check=True)


def test_the_content_decides_the_format(path):
    assert_close(read(path), ramps())


def test_a_slide_can_be_read_again_with_other_edges(path):
    with open_slide(str(path)) as slide:
        passes = [list(slide.bands(edges, 2)) for edges in ([0, 70], [0, 1, 33, 70])]
    assert slide.source == str(path)
    first, second = (np.concatenate([band.pixels for band in bands]) for bands in passes)
    np.testing.assert_array_equal(first, second)


@pytest.mark.parametrize("kept", [0.05, 0.5, 0.95])
def test_a_file_cut_short_is_refused_in_silence(path, kept, capfd, caplog):
    data = path.read_bytes()
    path.write_bytes(data[: max(int(len(data) * kept), 140)])
    assert "truncated" in refusal(path)
    assert capfd.readouterr() == ("", "")
    assert not [record for record in caplog.records if record.name == "tifffile"]


@pytest.mark.parametrize("kind", WRITERS)
@given(fraction=st.floats(0, 1))
def test_no_cut_gives_other_pixels(tmp_path, kind, fraction):
    whole, cut = tmp_path / "whole", tmp_path / "cut"
    if not whole.exists():
        WRITERS[kind](whole, noise())
    data = whole.read_bytes()
    cut.write_bytes(data[: int(len(data) * fraction)])
    try:
        pixels = read(cut)
    except InputError:
        return
    np.testing.assert_array_equal(pixels, read(whole))


def test_a_file_that_grows_after_opening_is_refused(path):
    with open_slide(path) as slide:
        with path.open("ab") as file:
            file.write(b"more")
        with pytest.raises(InputError, match="changed while being read"):
            list(slide.bands([0, 70], 1))


def test_a_file_that_is_rewritten_between_bands_is_refused(tmp_path):
    path = tmp_path / "slide.tif"
    WRITERS["tiled-tiff"](path, noise())
    bands = open_slide(path).bands([0, 32, 70], 1)
    next(bands)
    os.utime(path, ns=(0, 0))
    with pytest.raises(InputError, match="changed while being read"):
        next(bands)


@pytest.mark.skipif(sys.platform != "linux", reason="counts open files in /proc")
@pytest.mark.parametrize("how", ["dropped", "closed"])
def test_an_abandoned_pass_leaves_no_thread_or_file(path, how):
    def resources():
        return threading.active_count(), len(list(Path("/proc/self/fd").iterdir()))

    read(path)
    gc.collect(1)
    before = resources()
    slide = open_slide(path)
    bands = slide.bands([0, 10, 70], 3)
    next(bands)
    if how == "closed":
        slide.close()
    else:
        del bands
    assert all(now <= then for now, then in zip(resources(), before, strict=True))


def test_what_is_not_an_image_is_named(tmp_path):
    (tmp_path / "empty.jpg").touch()
    (tmp_path / "text.jpg").write_text("not a picture")
    assert refusal(tmp_path / "absent.jpg") == "no such file"
    assert "a folder" in refusal(tmp_path)
    assert "empty" in refusal(tmp_path / "empty.jpg")
    assert "unsupported format" in refusal(tmp_path / "text.jpg")


@pytest.mark.parametrize(("extra", "library"), [("dicom", "pydicom"), ("czi", "pylibCZIrw")])
def test_a_missing_extra_says_how_to_install_it(tmp_path, monkeypatch, extra, library):
    WRITERS[extra](tmp_path / "slide", ramps())
    monkeypatch.setitem(sys.modules, library, None)
    monkeypatch.delitem(sys.modules, f"fastmargin.io.slides.formats.{extra}", raising=False)
    with pytest.raises(MissingExtraError, match=rf"slide: .*pip install 'fastmargin\[{extra}\]'"):
        open_slide(tmp_path / "slide")


def test_only_the_reader_in_use_is_imported(tmp_path):
    WRITERS["png"](tmp_path / "slide", ramps())
    code = "import sys, fastmargin.io.slides as s; s.open_slide(sys.argv[1]); print(*sys.modules)"
    imported = set(run_python(code, tmp_path / "slide").stdout.split())
    assert not imported & {"torch", "cupy", "tifffile", "imagecodecs", "pydicom", "pylibCZIrw"}


def test_a_file_cannot_be_called_bgr(tmp_path):
    WRITERS["png"](tmp_path / "slide", ramps())
    assert "is for arrays" in refusal(tmp_path / "slide", channel_order="bgr")


def test_an_array_is_used_without_a_copy():
    image = noise()
    slide = open_slide(image, channel_order="bgr", pixel_size_um=2)
    assert (slide.height, slide.width, slide.channel_order) == (70, 90, "bgr")
    assert (slide.pixel_size_um, slide.source) == (2.0, None)
    assert next(slide.bands([0, 70], 1)).pixels is image


def test_an_array_takes_no_channels():
    with pytest.raises(InputError, match="index the array"):
        open_slide(noise(), channels=[2, 1, 0])


@pytest.mark.parametrize("source", [None, 3, b"slide.jpg", [[1, 2, 3]]])
def test_any_other_source_is_refused_by_type(source):
    with pytest.raises(InputError, match=f"a path or .* not {type(source).__name__}"):
        open_slide(source)
