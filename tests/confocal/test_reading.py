import numpy as np
import pytest
import tifffile
from PIL import Image

import fastmargin as fm


def pixels_of(source, **options):
    return fm.confocal.measure(source, ducts="skip", **options).image.pixels


@pytest.fixture
def gray(site):
    return site("fibrous")[:300, :200]


def test_every_way_of_saving_one_channel_gives_the_same_pixels(gray, tmp_path):
    dark = np.zeros_like(gray)
    Image.fromarray(gray).convert("RGBA").save(tmp_path / "rgba.png")
    Image.fromarray(np.dstack([dark, gray, dark])).save(tmp_path / "green.png")
    tifffile.imwrite(tmp_path / "16.tif", gray.astype(np.uint16) * 257, tile=(64, 64))
    tifffile.imwrite(tmp_path / "12.tif", np.round(gray * (4095 / 255)).astype(np.uint16))
    names = {"axes": "CYX", "Channel": {"Name": ["reflectance", "488"]}}
    tifffile.imwrite(tmp_path / "two.ome.tif", np.stack([dark, gray]), metadata=names)
    for name, options in {
        "rgba.png": {},
        "green.png": {"channels": "green"},
        "16.tif": {},
        "12.tif": {"white_level": 4095},
        "two.ome.tif": {"channels": "488"},
    }.items():
        np.testing.assert_array_equal(pixels_of(tmp_path / name, **options), gray, name)
    for name, message in {"green.png": "--channel", "two.ome.tif": "488", "12.tif": "4095"}.items():
        with pytest.raises(fm.InputError, match=message):
            pixels_of(tmp_path / name)


def test_a_file_with_unwritten_space_is_never_benign(site, tmp_path):
    path = tmp_path / "reserved.tif"
    held = tifffile.memmap(path, shape=(1000, 1000), dtype=np.uint8)
    held[:960] = site("fibrous")[:960]
    held.flush()
    del held
    result = fm.confocal.classify(path, pixel_size_um=0.75)
    if not result.measurement.image.has_unwritten_space:
        pytest.skip("this file system does not show unwritten space")
    assert result.reason == "unwritten_space"


@pytest.mark.parametrize(
    ("image", "options", "message"),
    [
        (np.zeros((9, 9, 3), np.uint8), {}, "height × width"),
        (np.zeros((9, 9), np.float32), {}, "uint8 or uint16"),
        (np.zeros((0, 9), np.uint8), {}, "height × width"),
        (np.ma.masked_all((9, 9), np.uint8), {}, "masked array"),
        ([[1]], {}, "not list"),
        (np.broadcast_to(np.uint8(0), (50_000, 50_000)), {}, "over the limit"),
        (np.zeros((9, 9), np.uint8), {"pixel_size_um": 10}, "0.1 to 2 µm"),
        (np.zeros((9, 9), np.uint8), {"channels": 0}, "is for files"),
        (np.zeros((9, 9), np.uint8), {"white_level": 12}, "white_level"),
        (np.zeros((9, 9), np.uint8), {"threads": 0}, "threads"),
        (np.zeros((9, 9), np.uint8), {"min_area": 600}, "exceeds max_area"),
        (np.zeros((9, 9), np.uint8), {"detla": 5}, "no setting 'detla'"),
    ],
)
def test_unusable_input_is_refused_by_name(image, options, message):
    with pytest.raises(fm.InputError, match=message):
        fm.confocal.measure(image, **options)


def test_a_real_band_of_crowded_nuclei_is_unresolved_and_no_duct(shared):
    path = shared / "data" / "slide_formats" / "unmicst_105.tif"
    (found,) = fm.confocal.measure(path, pixel_size_um=0.75).sites
    assert (found.values["lumen_count"], found.flaws) == (0, ("ducts_uncertain",))


def test_real_tissue_is_sharp_until_it_is_blurred(shared):
    import cv2

    path = shared / "data" / "slide_formats" / "unmicst_105.tif"
    found = fm.confocal.measure(path, ducts="none", pixel_size_um=0.75)
    assert found.sites[0].flaws == ()
    blurred = cv2.GaussianBlur(found.image.pixels, (0, 0), 4)
    (after,) = fm.confocal.measure(blurred, ducts="none", pixel_size_um=0.75).sites
    assert after.flaws == ("out_of_focus", "missed_nuclei")
