"""Orientation, pixel size and the size limit."""

import struct
import subprocess
import sys
import zlib

import numpy as np
import pytest
import tifffile
from PIL import ExifTags, Image, ImageOps, PngImagePlugin

from fastmargin import ops
from fastmargin.errors import InputError
from fastmargin.io.slides import open_slide
from tests.io.slides.helpers import noise, ramps, read, refusal
from tests.io.slides.writers import WRITERS, overwrite_tags, write_dicom


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("suffix", ["jpg", "png", "tif"])
def test_a_slide_is_upright_as_a_viewer_shows_it(tmp_path, suffix, orientation):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = orientation
    Image.fromarray(noise()).save(path := tmp_path / f"slide.{suffix}", exif=exif)
    expected = np.asarray(ImageOps.exif_transpose(Image.open(path)))
    np.testing.assert_array_equal(read(path), expected)

    slide = open_slide(path)
    (band,) = slide.bands([0, slide.height], 1)
    fractions = (ops.foreground_fraction(x, 16, threshold=128) for x in (band.pixels, expected))
    np.testing.assert_array_equal(*fractions)


@pytest.mark.parametrize(
    ("dpi", "expected"),
    [(None, None), (72, None), (96, None), (300, None), (1200, None), (12_700, 2.0)],
)
@pytest.mark.parametrize("suffix", ["jpg", "png", "bmp", "tif"])
def test_only_a_microscope_resolution_is_a_pixel_size(tmp_path, suffix, dpi, expected):
    options = {"dpi": (dpi, dpi)} if dpi else {}
    Image.fromarray(ramps()).save(path := tmp_path / f"slide.{suffix}", **options)
    assert open_slide(path).pixel_size_um == pytest.approx(expected, abs=1e-3)


def test_a_png_aspect_ratio_is_not_a_pixel_size(tmp_path):
    chunks = PngImagePlugin.PngInfo()
    chunks.add(b"pHYs", struct.pack(">IIB", 96, 96, 0))
    Image.fromarray(ramps()).save(path := tmp_path / "slide.png", pnginfo=chunks)
    assert open_slide(path).pixel_size_um is None


@pytest.mark.parametrize(("unit", "expected"), [(1, None), (2, 2.54), (3, 1.0)])
def test_an_exif_resolution_counts_only_with_a_unit(tmp_path, unit, expected):
    exif = Image.Exif()
    exif[ExifTags.Base.XResolution] = exif[ExifTags.Base.YResolution] = 10_000
    exif[ExifTags.Base.ResolutionUnit] = unit
    Image.fromarray(ramps()).save(path := tmp_path / "slide.jpg", exif=exif)
    assert open_slide(path).pixel_size_um == pytest.approx(expected)


def ome(x, y, unit):
    sizes = {"PhysicalSizeX": x, "PhysicalSizeY": y}
    return {"ome": True, "metadata": sizes | {f"{key}Unit": unit for key in sizes}}


def imagej(per_unit, unit):
    return {"imagej": True, "resolution": (per_unit, per_unit), "metadata": {"unit": unit}}


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        (ome(0.5, 0.5, "µm"), 0.5),
        (ome(500, 500, "nm"), 0.5),
        (ome(0.0005, 0.0005, "mm"), 0.5),
        (ome(1, 1, "pixel"), None),
        (ome(10_000, 10_000, "µm"), None),
        (ome(0.5, 1.0, "µm"), None),
        (imagej(2, "micron"), 0.5),
        (imagej(2, "\\u00B5m"), 0.5),
        (imagej(2000, "mm"), 0.5),
        (imagej(96, "inch"), None),
        ({"resolution": (20_000, 20_000), "resolutionunit": "CENTIMETER"}, 0.5),
        ({"resolution": (20_000, 20_000), "resolutionunit": "NONE"}, None),
        ({"resolution": (1e9, 1e9), "resolutionunit": "CENTIMETER"}, None),
        ({"resolution": (0, 0)}, None),
        ({"description": "Aperio Image Library\n90x70|MPP = 0.25", "metadata": None}, 0.25),
    ],
)
def test_tiff_pixel_sizes_are_converted_or_unknown(tmp_path, options, expected):
    tifffile.imwrite(path := tmp_path / "slide.tif", ramps(), **options)
    assert open_slide(path).pixel_size_um == pytest.approx(expected)


def test_a_given_pixel_size_overrides_the_files(tmp_path):
    tifffile.imwrite(path := tmp_path / "slide.tif", ramps(), **ome(0.5, 0.5, "µm"))
    assert open_slide(path, pixel_size_um=np.float32(1.5)).pixel_size_um == 1.5


@pytest.mark.parametrize("value", [0, -1, 1e-6, 5000, float("nan"), float("inf"), "1", True])
def test_an_implausible_pixel_size_is_refused(value):
    with pytest.raises(InputError, match="pixel_size_um must be from"):
        open_slide(ramps(), pixel_size_um=value)


def claim_size(path, kind, side):
    """Write a small file whose header says that it is `side` pixels each way."""
    if kind == "dicom":
        return write_dicom(path, ramps(), TotalPixelMatrixRows=side, TotalPixelMatrixColumns=side)
    WRITERS[kind](path, ramps())
    if "tiff" in kind:
        return overwrite_tags(path, ImageWidth=side, ImageLength=side)
    data = bytearray(path.read_bytes())
    if kind == "png":
        struct.pack_into(">II", data, 16, side, side)
        struct.pack_into(">I", data, 29, zlib.crc32(data[12:29]))
    elif kind == "bmp":
        struct.pack_into("<ii", data, 18, side, side)
    else:
        struct.pack_into(">HH", data, data.index(b"\xff\xc0") + 5, side, side)
    return path.write_bytes(data)


SIZED = ["png", "bmp", "tiff", "tiled-tiff", "dicom"]


@pytest.mark.parametrize("kind", [*SIZED, "jpeg"])
def test_a_header_that_claims_more_than_the_file_holds_is_refused(tmp_path, kind):
    claim_size(path := tmp_path / "slide", kind, 20_000)
    assert "truncated" in refusal(path)


@pytest.mark.parametrize("kind", ["png", "jpeg"])
def test_no_library_cap_refuses_a_header_of_two_gigapixels(tmp_path, kind):
    claim_size(path := tmp_path / "slide", kind, 45_000)
    assert open_slide(path).height == 45_000


OPEN_UNDER_A_CAP = """
import resource, sys
from fastmargin.io.slides import open_slide
from fastmargin.io.slides.formats import bmp, dicom, png, tiff
in_use = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (in_use + (500 << 20),) * 2)
for path in sys.argv[1:]:
    try:
        open_slide(path)
    except ValueError as error:
        print(error)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="caps the address space")
def test_a_header_past_the_size_limit_is_refused_under_a_memory_cap(tmp_path):
    sides = {tmp_path / f"{kind} {n}": (kind, n) for kind in SIZED for n in (300_000, 2_000_000)}
    for path, (kind, side) in sides.items():
        claim_size(path, kind, side)
    command = [sys.executable, "-c", OPEN_UNDER_A_CAP, *sides]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    assert result.stdout.count("over the size limit") == len(sides), result.stdout
    assert not result.stderr


@pytest.mark.slow
@pytest.mark.parametrize("suffix", ["jpg", "png"])
def test_a_picture_past_pillows_cap_is_read(tmp_path, suffix):
    Image.new("RGB", (14_000, 14_000), (200, 200, 200)).save(path := tmp_path / f"slide.{suffix}")
    bands = open_slide(path).bands(range(0, 14_001, 400), 2)
    assert sum(np.count_nonzero(band.pixels[..., 0] == 200) for band in bands) == 14_000**2
