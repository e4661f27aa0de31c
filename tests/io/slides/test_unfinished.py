"""Files that hold less than they seem to."""

import logging
import os
import subprocess

import numpy as np
import pytest
import tifffile
from PIL import Image

import fastmargin as fm
from fastmargin.io.unfinished import has_unwritten_space, writers_of
from tests.io.slides.helpers import refusal

PIXELS = np.random.default_rng(0).integers(0, 256, (256, 256, 3), np.uint8)


@pytest.mark.parametrize("zeros", [0, 200_000])
def test_a_thumbnail_is_not_taken_for_a_lost_image_even_with_logging_off(tmp_path, zeros):
    path = tmp_path / "cut.tif"
    with tifffile.TiffWriter(path) as writer:
        writer.write(PIXELS[::4, ::4], metadata=None)
        writer.write(PIXELS, metadata=None)
    with tifffile.TiffFile(path) as whole:
        second = whole.pages[1].offset
    path.write_bytes(path.read_bytes()[:second] + bytes(zeros))
    logging.disable()
    try:
        assert "truncated" in refusal(path)
    finally:
        logging.disable(logging.NOTSET)


def test_the_host_programs_use_of_tifffile_still_logs(tmp_path, caplog):
    tifffile.imwrite(tmp_path / "plain.tif", PIXELS)
    fm.open_slide(tmp_path / "plain.tif")
    tifffile.logger().error("its own %s", "message")
    assert [(r.getMessage(), r.pathname) for r in caplog.records] == [("its own message", __file__)]


def test_an_animated_png_is_refused(tmp_path):
    first, second = Image.fromarray(PIXELS), Image.fromarray(255 - PIXELS)
    first.save(tmp_path / "frames.png", save_all=True, append_images=[second])
    assert "2 frames" in refusal(tmp_path / "frames.png")


@pytest.mark.skipif(not os.access("/proc/self/maps", os.R_OK), reason="needs /proc")
@pytest.mark.parametrize(("mode", "expected"), [("r+", {os.getpid()}), ("r", set())])
def test_a_writer_is_found_by_its_mapping_alone(tmp_path, monkeypatch, mode, expected):
    path = tmp_path / "a (1).raw"
    path.write_bytes(PIXELS.tobytes())
    mapped = np.memmap(path, mode=mode)
    monkeypatch.setattr(type(path), "readlink", lambda link: link)  # hides its descriptor
    assert writers_of(path) == expected
    del mapped


def test_reserved_space_is_refused_while_its_writer_has_the_file(tmp_path):
    path = tmp_path / "reserved.tif"
    tifffile.imwrite(path, shape=(2000, 2000, 3), dtype="uint8")
    if not has_unwritten_space(path):
        pytest.skip("this file system does not show unwritten space")
    with path.open("r+b") as file, subprocess.Popen(["cat"], stdin=subprocess.PIPE, stdout=file):
        assert "still being written" in refusal(path)
    assert fm.open_slide(path).height == 2000
