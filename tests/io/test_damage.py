"""Every parser on files with bytes changed or lost: an error that names the file, or a result."""

import functools
import json
import zipfile

import numpy as np
import openpyxl
import pytest
import tifffile
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from fastmargin import FastMarginError
from fastmargin.io.annotations import read_outlines
from fastmargin.io.slides import open_slide
from fastmargin.io.tables import read_table
from fastmargin.io.volumes import open_volume
from tests.io.slides import writers as slides
from tests.io.slides.helpers import noise
from tests.io.test_outlines import aperio, feature, region
from tests.io.volumes import writers as volumes

IMAGE, VOXELS = noise(40, 50), np.random.default_rng(0).uniform(1, 99, (5, 9, 11)).astype("f4")
MASK = np.tri(100, 200, dtype=np.uint8)


def slide(path):
    with open_slide(path) as opened:
        edges = [*range(0, opened.height, 32), opened.height]
        return [band.pixels.tobytes() for band in opened.bands(edges, 1)]


def volume(path):
    with open_volume(path, voxel_um=(20, 10, 3.5), scale="db", axes="yxz", threads=1) as opened:
        return opened.read(slice(None)).tobytes()


def table(path):
    return [row.cells for row in read_table(path, ["file", "label"])]


def outlines(path):
    drawn = read_outlines(path, {"tumor": "tumor"}, MASK.shape, default="tumor")
    return drawn.cover([(5, 5, 60, 60)])["tumor"].tolist()


def write_workbook(path, rows):
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    book.save(path)


def write_text(path, text):
    path.write_text(text)


def write_palette(path, mask):
    picture = Image.fromarray(mask)
    picture.putpalette([0, 0, 0, 255, 0, 0])
    picture.save(path, "PNG")


VOLUMES = ["npy", "npz", "tiff compressed", "mat 5", "mat 7", "hdf5 chunked", "nrrd gzip", "nifti"]
FILES = {  # the writer, what it writes, and the reader
    **{f"slide {name}": (write, IMAGE, slide) for name, write in slides.WRITERS.items()},
    **{f"volume {name}": (volumes.WRITERS[name], VOXELS, volume) for name in VOLUMES},
    "thorlabs": (functools.partial(volumes.thorlabs, method=zipfile.ZIP_DEFLATED), VOXELS, volume),
    "csv": (write_text, 'file,label\n"a b.png",1\n', table),
    "xlsx": (write_workbook, [["file", "label"], ["a.png", 1]], table),
    "geojson": (write_text, json.dumps(feature()), outlines),
    "aperio": (write_text, aperio(region()), outlines),
    "palette mask": (write_palette, MASK, outlines),
    "32-bit mask": (tifffile.imwrite, MASK.astype(np.int32), outlines),
}
# Headers lie near the start of a file, or near its end.
changes = st.lists(st.tuples(st.integers(-400, 900), st.binary(min_size=1, max_size=4)), max_size=3)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", FILES)
@settings(max_examples=25)
@given(changes=changes, kept=st.floats(0, 1))
def test_damage_gives_one_line_or_a_result_and_a_cut_never_another_result(
    tmp_path, capfd, name, changes, kept
):
    write, content, read = FILES[name]
    whole, path = tmp_path / "whole", tmp_path / "damaged"
    if not whole.exists():
        write(whole, content)
    data = bytearray(whole.read_bytes())
    for at, new in changes:
        data[at % len(data) : at % len(data) + len(new)] = new
    path.write_bytes(data if changes else data[: int(kept * len(data))])
    try:
        result = read(path)
    except FastMarginError as error:
        lines = str(error).splitlines()
    else:
        assert changes or name == "csv" or result == read(whole)  # nothing marks the end of a CSV
        lines = [str(path)]
    assert len(lines) == 1
    assert lines[0].startswith(str(path))
    assert capfd.readouterr() == ("", "")
