import numpy as np
import pytest
from pydicom import uid

from fastmargin.io.slides import open_slide
from tests.io.slides.helpers import noise, read, refusal
from tests.io.slides.writers import write_dicom


@pytest.fixture
def path(tmp_path):
    return tmp_path / "slide.dcm"


@pytest.mark.parametrize("dtype", ["uint8", "uint16"])
@pytest.mark.parametrize(
    "syntax", [uid.ExplicitVRLittleEndian, uid.ImplicitVRLittleEndian, uid.JPEG2000Lossless]
)
def test_frames_make_up_the_image(path, syntax, dtype):
    write_dicom(path, image := noise(dtype=dtype), syntax)
    np.testing.assert_array_equal(read(path), image, strict=True)
    assert open_slide(path).pixel_size_um == 0.25


def test_optical_paths_are_channels(path):
    write_dicom(path, image := noise(channels=2))
    assert "0 (path0), 1 (path1)" in refusal(path)
    np.testing.assert_array_equal(read(path, channels=["path1", 0, 0]), image[..., [1, 0, 0]])


def test_what_a_sparse_image_leaves_out_is_background(path):
    image = noise(160, 90, channels=2)
    write_dicom(path, image, kept=[(1, 96, 64), (0, 32, 0)])
    expected = np.zeros((160, 90, 3), np.uint8)
    expected[96:128, 64:, 1] = image[96:128, 64:, 1]
    expected[32:64, :32, 0] = image[32:64, :32, 0]
    np.testing.assert_array_equal(read(path, channels=[0, 1, None]), expected)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"ImageType": ["ORIGINAL", "PRIMARY", "LABEL", "NONE"]}, "the slide's label image"),
        ({"SOPClassUID": uid.CTImageStorage}, "not a whole-slide image"),
        ({"TotalPixelMatrixFocalPlanes": 3}, "3 z planes"),
        ({"ConcatenationUID": "1.2.4"}, "split across several files"),
        ({"NumberOfFrames": 8}, "do not cover the image"),
        ({"PixelRepresentation": 1}, "unsupported sample type int8"),
        ({"PhotometricInterpretation": "YBR_FULL"}, "unsupported DICOM encoding"),
        ({"kept": [(0, 0, 0), (0, 0, 0)]}, "frames overlap"),
        ({"kept": [(0, 0, 5)]}, "off the grid"),
    ],
)
def test_what_is_not_one_whole_image_is_refused(path, options, cause):
    write_dicom(path, noise(), **options)
    assert cause in refusal(path)
