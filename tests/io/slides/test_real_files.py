"""Files that scanners and other programs wrote, against each format's own library."""

import numpy as np
import pydicom
import pytest
import tifffile
from PIL import Image
from pylibCZIrw import czi

from fastmargin.io.slides import open_slide
from tests.io.slides.helpers import read, refusal


@pytest.fixture
def folder(shared):
    return shared / "data" / "slide_formats"


@pytest.mark.parametrize(
    ("name", "channels", "listed", "pixel_size_um"),
    [
        ("small_vectra.qptiff", [2, 1, 0], "0 (DAPI), 1 (FITC), 2 (Cy3)", 0.497),
        ("unmicst_105.tif", [0, 0, 0], "0 (grey)", 0.65),
        ("stardist_img2d.tif", [0, 0, 0], "0 (grey)", None),
        ("pyramid_2ch.ome.tiff", [1, 0, 1], "1 (CHAN_1)", None),
        ("cropped_reactive_core.ome.tiff", [47, 3, 20], "47 (unnamed)", None),
    ],
)
def test_fluorescence_tiffs_match_tifffile(folder, name, channels, listed, pixel_size_um):
    path = folder / name
    planes = tifffile.imread(path)
    expected = np.dstack(planes.reshape(-1, *planes.shape[-2:])[channels])
    assert listed in refusal(path)
    np.testing.assert_array_equal(read(path, channels=channels), expected, strict=True)
    slide = open_slide(path, channels=channels)
    assert slide.pixel_size_um == pytest.approx(pixel_size_um, abs=1e-3)


def test_svs_matches_tifffile(folder):
    path = folder / "CMU-1-Small-Region.svs"
    np.testing.assert_array_equal(read(path), tifffile.imread(path))
    assert open_slide(path).pixel_size_um == 0.499


def test_dicom_matches_pydicom(folder):
    path = folder / "sm_image.dcm"
    frames = pydicom.dcmread(path).pixel_array.reshape(5, 5, 10, 10, 3)
    np.testing.assert_array_equal(read(path), frames.swapaxes(1, 2).reshape(50, 50, 3))
    assert open_slide(path).pixel_size_um == pytest.approx(0.499)


def test_czi_matches_libczi(folder):
    path = folder / "RGB-8bit.czi"
    with czi.open_czi(str(path)) as reader:
        np.testing.assert_array_equal(read(path), reader.read()[..., ::-1])
    assert open_slide(path).pixel_size_um == pytest.approx(1.083, abs=1e-3)


def test_duv_surfaces_and_camera_jpegs_match_pillow(shared):
    surfaces = sorted((shared / "data" / "duv_figures" / "surfaces").iterdir())
    for path in [*surfaces, min((shared / "data" / "ucsb_breast").glob("*.jpg"))]:
        np.testing.assert_array_equal(read(path), Image.open(path).convert("RGB"))
