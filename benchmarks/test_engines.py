"""Each engine beside eager torch, and the GPU's ways in."""

import numpy as np
import pytest
import torch
from PIL import Image

import fastmargin as fm
from fastmargin.duv.backends import calibrate, nvjpeg
from fastmargin.duv.backends.base import reference_of
from fastmargin.engines.plan import choose
from fastmargin.engines.runner import Runner
from fastmargin.learning.trees import Trees
from fastmargin.networks.backbones import feature_network

gpu = pytest.mark.gpu
PLANS = [
    "cpu torch fp32",
    "cpu onednn fp32",
    "cpu onednn bf16",
    "cpu onednn int8",
    *(
        pytest.param(f"cuda {plan}", marks=gpu)
        for plan in ("torch fp32", "cudnn fp16", "tensorrt fp16", "tensorrt int8", "tensorrt fp8")
    ),
]


def plan_or_skip(*asked):
    try:
        return choose(*asked)
    except fm.DeviceError as error:
        pytest.skip(str(error))


@pytest.fixture(scope="module")
def model(model_path):
    return fm.Model.load(model_path)


@pytest.fixture(scope="module")
def patches(slide):
    boxes = [(y, x, 400, 400) for y in range(0, 1600, 400) for x in range(0, 3200, 400)]
    return fm.ops.gather_patches(slide(1600, 3200, 1), boxes)


@pytest.mark.parametrize("asked", PLANS)
def test_network(benchmark, model, patches, asked):
    plan = plan_or_skip(*asked.split())
    many = np.concatenate([patches] * (16 if plan.device.type == "cuda" else 1))
    benchmark.group = f"ResNet50 on {len(many)} patches in host memory, {plan.device.type}"
    reference = reference_of(feature_network(model.networks()[0]))
    with Runner(reference, plan, calibration=model.calibration) as runner:
        assert len(benchmark.pedantic(runner, (many,), rounds=3, warmup_rounds=1)) == len(many)


def test_calibration(benchmark, model, patches):
    benchmark.group = "calibrate ResNet50 on 32 patches"
    assert benchmark.pedantic(calibrate, (model.networks()[0], patches), rounds=2).patches == 32


@gpu
@pytest.mark.parametrize("where", ["pageable", "pinned", "on the GPU"])
def test_where_the_array_lies(benchmark, model_path, slide, where):
    benchmark.group = "array to verdict, 12000 × 12000, by where it lies"
    place = {"pinned": torch.Tensor.pin_memory, "on the GPU": torch.Tensor.cuda}
    image = place.get(where, torch.Tensor.cpu)(torch.tensor(slide(12_000, 12_000, 0.65)))
    benchmark.pedantic(fm.classify_wsi, (image, model_path, "cuda"), rounds=20, warmup_rounds=2)


@gpu
@pytest.mark.parametrize("decoder", ["nvJPEG", "CPU"])
def test_jpeg(benchmark, model_path, slide, tmp_path, monkeypatch, decoder):
    benchmark.group = "JPEG file to verdict, 12000 × 12000, by decoder"
    Image.fromarray(slide(12_000, 12_000, 0.65)).save(path := tmp_path / "slide.jpg", quality=92)
    if decoder == "CPU":
        monkeypatch.setattr(nvjpeg, "MOST_PIXELS", 0)
    benchmark.pedantic(fm.classify_wsi, (path, model_path, "cuda"), rounds=5, warmup_rounds=1)


@gpu
@pytest.mark.parametrize("device", ["cuda:0", "cpu"])
def test_trees(benchmark, model, device):
    benchmark.group = "probabilities of 128 rows of features that lie on the GPU"
    trees = Trees(model.trees, device)
    if trees.device != device:
        pytest.skip("needs XGBoost's CUDA build and CuPy")
    assert len(benchmark(trees, torch.rand(128, 2048, device="cuda:0"))) == 128
