import cv2
import numpy as np
import pytest
import tifffile
from PIL import Image

from fastmargin import InputError
from fastmargin.io.slides import open_channel
from tests.io.slides.helpers import noise, read, refusal

STACK = noise(channels=4, dtype=np.uint16)
NAMES = ["DAPI", "Eosin", "488", "PI"]


def write_stack(path, names=NAMES):
    metadata = {"axes": "CYX", "Channel": {"Name": names}}
    planes = np.moveaxis(STACK[..., : len(names)], 2, 0)
    tifffile.imwrite(path, planes, ome=True, photometric="minisblack", metadata=metadata)
    return path


@pytest.fixture
def stack(tmp_path):
    return write_stack(tmp_path / "slide.ome.tif")


def test_ambiguous_colours_list_the_channels(stack):
    message = refusal(stack)
    assert "0 (DAPI), 1 (Eosin), 2 (488), 3 (PI)" in message
    assert "--channels" in message
    assert "channels=" in message


@pytest.mark.parametrize(
    "channels", [(3, 2, 0), ["3", "2", "0"], ["pi", "488", " Dapi"], [np.int64(3), 2, "DAPI"]]
)
def test_channels_are_picked_by_index_or_name(stack, channels):
    np.testing.assert_array_equal(read(stack, channels=channels), STACK[..., [3, 2, 0]])


@pytest.mark.parametrize("empty", [None, "none"])
def test_a_colour_can_be_left_black(stack, empty):
    expected = STACK[..., [1, 0, 0]] * np.uint16([1, 0, 1])
    np.testing.assert_array_equal(read(stack, channels=[1, empty, 0]), expected)


@pytest.mark.parametrize(
    ("channels", "cause"),
    [
        ([0, 1], "must be three"),
        ("012", "must be three"),
        (2, "must be three"),
        ([0, 1, 4], "no channel 4"),
        ([0, 1, -1], "no channel -1"),
        ([0, 1, True], "no channel True"),
        ([0, 1, "FITC"], "no channel 'FITC'"),
        ([None] * 3, "all three colours empty"),
    ],
)
def test_a_bad_choice_is_named(stack, channels, cause):
    assert cause in refusal(stack, channels=channels)


def test_a_name_that_two_channels_share_is_refused(tmp_path):
    path = write_stack(tmp_path / "slide.tif", ["DAPI", "dapi"])
    assert "more than one channel" in refusal(path, channels=["DAPI", 0, 0])


def test_channels_named_for_the_colours_need_no_choice(tmp_path):
    path = write_stack(tmp_path / "slide.tif", ["Blue", "Green", "Red"])
    np.testing.assert_array_equal(read(path), STACK[..., 2::-1])


@pytest.mark.parametrize("suffix", ["jpg", "png", "bmp", "tif"])
def test_grey_is_used_only_on_purpose(tmp_path, suffix):
    Image.fromarray(noise()[..., 0]).save(path := tmp_path / f"slide.{suffix}")
    assert "--channels 0,0,0" in refusal(path)
    np.testing.assert_array_equal(read(path, channels=[0, 0, 0]), Image.open(path).convert("RGB"))


@pytest.mark.parametrize("suffix", ["png", "tif"])
def test_the_colours_of_an_rgb_file_can_be_swapped(tmp_path, suffix):
    Image.fromarray(noise()).save(path := tmp_path / f"slide.{suffix}")
    np.testing.assert_array_equal(read(path, channels=["blue", 1, "red"]), noise()[..., ::-1])


def on_black(colours, alpha):
    return np.round(colours * (alpha / np.iinfo(alpha.dtype).max)).astype(alpha.dtype)


@pytest.mark.parametrize(
    ("suffix", "dtype"),
    [("png", "uint8"), ("png", "uint16"), ("tif", "uint8"), ("tif", "uint16"), ("bmp", "uint8")],
)
def test_transparent_is_background(tmp_path, suffix, dtype):
    image, path = noise(channels=4, dtype=dtype), tmp_path / f"slide.{suffix}"
    image[:30, :, 3] = np.iinfo(dtype).max
    if suffix == "tif":
        tifffile.imwrite(path, image, photometric="rgb", extrasamples=["unassalpha"])
    else:
        cv2.imwrite(path, image[..., [2, 1, 0, 3]])
    np.testing.assert_array_equal(read(path), on_black(image[..., :3], image[..., 3:]), strict=True)


def test_grey_with_alpha_is_background_where_transparent(tmp_path):
    Image.fromarray(image := noise(channels=2)).save(path := tmp_path / "slide.png")
    expected = on_black(image[..., [0, 0, 0]], image[..., 1:])
    np.testing.assert_array_equal(read(path, channels=[0, 0, 0]), expected)


def test_a_transparent_key_colour_is_background(tmp_path):
    image = noise()
    image[:10] = 255
    Image.fromarray(image).save(path := tmp_path / "slide.png", transparency=(255, 255, 255))
    image[:10] = 0
    np.testing.assert_array_equal(read(path), image)


def test_premultiplied_alpha_is_not_applied_twice(tmp_path):
    image, path = noise(channels=4), tmp_path / "slide.tif"
    tifffile.imwrite(path, image, photometric="rgb", extrasamples=["assocalpha"])
    np.testing.assert_array_equal(read(path), image[..., :3])


def test_an_unexplained_fourth_channel_is_ambiguous(tmp_path):
    image, path = noise(channels=4), tmp_path / "slide.tif"
    tifffile.imwrite(path, image, photometric="rgb", extrasamples=["unspecified"])
    assert "2 (blue), 3 (unnamed)" in refusal(path)
    np.testing.assert_array_equal(read(path, channels=[0, 1, 2]), image[..., :3])


def one_channel(path, channel=None):
    with open_channel(path, channel) as slide:
        return np.concatenate([band.pixels for band in slide.bands([0, slide.height], 1)])


def test_one_channel_of_several_must_be_chosen(stack):
    np.testing.assert_array_equal(one_channel(stack, "eosin"), STACK[..., 1:2])
    with pytest.raises(InputError, match=r"1 \(Eosin\).*--channels$"):
        one_channel(stack)


@pytest.mark.parametrize("count", [1, 3])
def test_grey_or_rgb_needs_no_choice_of_channel_and_lies_over_black(tmp_path, count):
    pixels = noise(channels=count + 1)
    pixels[..., -1] = 255
    pixels[:9, :, -1] = 0
    Image.fromarray(pixels).save(tmp_path / "field.png")
    expected = pixels[..., :-1] * (pixels[..., -1:] > 0)
    np.testing.assert_array_equal(one_channel(tmp_path / "field.png"), expected)
