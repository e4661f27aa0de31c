"""The GPU's JPEG path. With no GPU, torchvision's CPU decoder stands in for nvJPEG."""

import io

import numpy as np
import pytest
import torch
from PIL import Image, ImageFile

import fastmargin as fm
from fastmargin.duv.backends import nvjpeg

pytestmark = pytest.mark.filterwarnings("ignore:The image decoding:DeprecationWarning")
CPU = torch.device("cpu")
PIXELS = fm.duv.synthetic_specimen(533, 618, tumour=0.4)


@pytest.fixture(params=["cpu", pytest.param("cuda:0", marks=pytest.mark.gpu)])
def device(request):
    return torch.device(request.param)


@pytest.fixture(autouse=True)
def any_size(monkeypatch):
    monkeypatch.setattr(nvjpeg, "LEAST_PIXELS", 0)


def saved(folder, pixels=PIXELS, name="slide.jpg", orientation=1, **options):
    exif = Image.Exif()
    exif[0x0112] = orientation
    Image.fromarray(pixels).save(folder / name, quality=92, exif=exif, **options)
    return folder / name


def read(slide):
    return next(slide.bands([0, slide.height], 1)).pixels


@pytest.mark.parametrize("orientation", range(1, 9))
def test_it_gives_the_readers_upright_image(device, tmp_path, orientation):
    slide = fm.open_slide(saved(tmp_path, orientation=orientation, subsampling=orientation % 3))
    found, expected = nvjpeg.decode(slide, device).cpu().numpy(), read(slide)
    assert found.shape == expected.shape
    assert np.abs(found.astype(int) - expected).mean() < 2


def test_other_files_are_left_to_the_reader(device, tmp_path, monkeypatch):
    for slide in (
        fm.open_slide(PIXELS),
        fm.open_slide(saved(tmp_path, name="slide.png")),
        fm.open_slide(saved(tmp_path), channels=(2, 1, 0)),
    ):
        assert nvjpeg.decode(slide, device) is None
    monkeypatch.setattr(nvjpeg, "MOST_PIXELS", 1000)
    assert nvjpeg.decode(fm.open_slide(saved(tmp_path)), device) is None


@pytest.mark.parametrize("tail", [0, 2, 500])
def test_a_file_that_lacks_data_is_left_for_the_reader_to_refuse(tmp_path, monkeypatch, tail):
    def lenient(data, device):
        return torch.tensor(np.array(Image.open(io.BytesIO(data)))).permute(2, 0, 1)

    monkeypatch.setattr(ImageFile, "LOAD_TRUNCATED_IMAGES", True)
    monkeypatch.setattr(nvjpeg, "_nvjpeg", lenient)
    path = saved(tmp_path)
    data = path.read_bytes()
    path.write_bytes(data[: len(data) // 2] + data[len(data) - tail :])
    assert nvjpeg.decode(fm.open_slide(path), CPU) is None
    with pytest.raises(fm.InputError):
        read(fm.open_slide(path))


@pytest.mark.parametrize(
    "fault",
    [
        lambda planes: planes.flip(0),
        lambda planes: planes[:, :-16],
        lambda planes: planes.index_fill(1, torch.arange(260, 292), 128),
    ],
)
def test_a_wrong_picture_is_not_used(tmp_path, monkeypatch, fault):
    right = nvjpeg._nvjpeg
    monkeypatch.setattr(nvjpeg, "_nvjpeg", lambda *given: fault(right(*given)))
    assert nvjpeg.decode(fm.open_slide(saved(tmp_path)), CPU) is None
