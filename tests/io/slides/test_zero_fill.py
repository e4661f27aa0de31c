"""A file that was filled with zeros in advance, beside whole slides that end in black."""

import functools

import numpy as np
import pytest
import tifffile

from fastmargin.io.slides import open_slide
from tests.io.slides.writers import WRITERS

HEIGHT, WIDTH = 320, 416
Y, X = np.mgrid[:HEIGHT, :WIDTH]
LAYOUTS = {
    "strips": functools.partial(tifffile.imwrite, rowsperstrip=7),
    "tiles": functools.partial(tifffile.imwrite, tile=(32, 32)),
    "planes": lambda path, image: tifffile.imwrite(
        path, image.transpose(2, 0, 1), photometric="rgb", planarconfig="separate"
    ),
    "16 bits": lambda path, image: tifffile.imwrite(path, image.astype(np.uint16) << 8),
    "bmp": WRITERS["bmp"],
    "dicom": WRITERS["dicom"],
}


def disc(y=Y, x=X, centre=(160, 200), radius=140):
    return np.hypot(y - centre[0], x - centre[1]) < radius


def slide(kept=True):
    """A round specimen on dark sensor noise, of which the rest is blacked out."""
    image = np.random.default_rng(0).integers(0, 4, (HEIGHT, WIDTH, 3), np.uint8)
    return (image + np.uint8(90) * disc()[..., None]) * np.asarray(kept)[..., None]


def is_flagged(path):
    return open_slide(path).has_unwritten_space


def stop_writing(path, size):
    data = path.read_bytes()
    path.write_bytes(data[:size].ljust(len(data), b"\0"))


@pytest.fixture(params=LAYOUTS)
def write(request, tmp_path):
    def write(image):
        LAYOUTS[request.param](tmp_path / "slide", image)
        return tmp_path / "slide"

    return write


@pytest.mark.parametrize("kept", [True, disc()], ids=["on noise", "on black"])
def test_a_writer_that_stops_anywhere_in_the_specimen_is_noticed(write, kept):
    for share in (0.2, 0.42, 0.5, 0.56, 0.78):
        path = write(slide(kept))
        stop_writing(path, int(share * path.stat().st_size))
        assert is_flagged(path), share


def test_a_writer_that_stops_after_a_whole_row_is_noticed(tmp_path):
    tifffile.imwrite(tmp_path / "slide", slide(Y < 200))
    assert is_flagged(tmp_path / "slide")


def test_a_copy_that_stops_at_a_page_is_noticed_in_a_cropped_slide_too(write):
    path = write(slide((X > 20) & (X < 400) & (Y > 20) & (Y < 300)))
    stop_writing(path, path.stat().st_size // 2 // 4096 * 4096)
    assert is_flagged(path)


WHOLE = {
    "whole": True,
    "blank": False,
    "masked": disc(),
    "masked at the top edge": disc(centre=(20, 200)),
    "shaved by the edge of the scan": disc() & (Y < 290),
    "masked and small": disc(radius=20),
    "masked by coarse cells": disc(Y // 32 * 32, X // 32 * 32, radius=120),
    "cropped": (abs(Y - 150) < 90) & (abs(X - 200) < 100),
    "padded below and right": (Y < 290) & (X < 400),
    "between bars": abs(Y - 160) < 100,
    "stitched without a corner": (Y < 200) | (X < 150),
    "turned": (abs(Y - 160 + (X - 208) / 20) < 100) & (abs(X - 208 - (Y - 160) / 20) < 150),
}


@pytest.mark.parametrize("name", WHOLE)
def test_a_whole_slide_that_ends_in_black_is_not_suspected(write, name):
    assert not is_flagged(write(slide(WHOLE[name])))


def test_a_compressed_slide_may_end_as_it_likes(tmp_path):
    tifffile.imwrite(tmp_path / "slide", slide(Y < 200), compression="zlib")
    assert not is_flagged(tmp_path / "slide")


def test_straight_sides_do_not_excuse_a_black_half(tmp_path):
    tifffile.imwrite(tmp_path / "slide", slide((X > 20) & (X < 400) & (Y > 20) & (Y < 160)))
    assert is_flagged(tmp_path / "slide")
