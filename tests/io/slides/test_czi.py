import numpy as np
import pytest

from fastmargin.io.slides import open_slide
from tests.io.slides.helpers import noise, read, refusal
from tests.io.slides.writers import write_czi


@pytest.fixture
def path(tmp_path):
    return tmp_path / "slide.czi"


@pytest.mark.parametrize("dtype", ["uint8", "uint16"])
def test_a_mosaic_starts_at_its_corner_and_is_black_between_frames(path, dtype):
    image = noise(dtype=dtype)
    image[30:40] = 0
    top, bottom = (image[:30], {"location": (-50, 100)}), (image[40:], {"location": (-50, 140)})
    write_czi(path, top, bottom, scale_x=0.5e-6, scale_y=0.5e-6)
    np.testing.assert_array_equal(read(path), image, strict=True)
    assert open_slide(path).pixel_size_um == pytest.approx(0.5)


def test_fluorescence_channels_are_picked_by_name(path):
    image = noise(channels=2, dtype=np.uint16)
    planes = [(image[..., [channel]], {"plane": {"C": channel}}) for channel in range(2)]
    write_czi(path, *planes, channel_names={0: "Eosin", 1: "PI"})
    assert "0 (Eosin), 1 (PI)" in refusal(path)
    np.testing.assert_array_equal(read(path, channels=["pi", "eosin", 0]), image[..., [1, 0, 0]])


@pytest.mark.parametrize(
    ("second", "cause"),
    [
        ({"scene": 1, "location": (200, 0)}, "2 scenes"),
        ({"plane": {"Z": 1}}, "2 z planes"),
        ({"plane": {"T": 1}}, "2 time points"),
        ({"plane": {"C": 1}}, "2 colour images"),
    ],
)
def test_several_images_are_refused(path, second, cause):
    write_czi(path, (noise(), {}), (noise(), second))
    assert cause in refusal(path)


def test_float_samples_are_refused(path):
    write_czi(path, (noise().astype(np.float32), {}))
    assert "unsupported sample type Bgr96Float" in refusal(path)


def test_frames_spread_past_the_size_limit_are_refused(path):
    write_czi(path, (noise(), {}), (noise(), {"location": (600_000, 0)}))
    assert "over the size limit" in refusal(path)


ZSTD1 = "zstd1:ExplicitLevel=1;PreProcess=HiLoByteUnpack"


@pytest.mark.parametrize(
    ("compression", "channels", "dtype"),
    [("zstd0:ExplicitLevel=1", 3, "uint16"), (ZSTD1, 3, "uint8"), (ZSTD1, 1, "uint16")],
)
def test_zstandard_keeps_every_bit(path, compression, channels, dtype):
    write_czi(path, (image := noise(channels=channels, dtype=dtype), {}), compression=compression)
    picks = [0, 1, 2] if channels == 3 else [0, 0, 0]
    np.testing.assert_array_equal(read(path, channels=picks), image[..., picks], strict=True)


def test_the_encoding_that_libczi_misreads_is_refused(path):
    write_czi(path, (noise(dtype=np.uint16), {}), compression=ZSTD1)
    assert "16-bit colour in zstd1" in refusal(path)
