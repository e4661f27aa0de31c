"""Seeded weights prove the arithmetic. Agreement needs real weights and real tissue."""

import dataclasses

import numpy as np
import pytest
import timm
import torch
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from torch import nn

from fastmargin import ComputeError, DeviceError, InputError, ModelError, ops
from fastmargin.duv.backends import base
from fastmargin.engines import fusion, plan, quantization
from fastmargin.engines.calibrating import calibrate
from fastmargin.engines.calibration import Calibration
from fastmargin.engines.engine import Engine
from fastmargin.engines.layers import FusedConv
from fastmargin.engines.plan import Plan, choose, low_precision_plans
from fastmargin.engines.quantized_layers import INT8, OneDnnInt8Conv, cpu_has_int8
from fastmargin.engines.reference import run
from fastmargin.io import model_file
from fastmargin.networks.backbones import feature_network
from fastmargin.networks.weights import Weights
from tests.networks import reference_of, small_resnet, smooth_images

PLAN = Plan(torch.device("cpu"), "onednn", "int8")
IMAGES = smooth_images(8, 32)
needs_vnni = pytest.mark.skipif(not cpu_has_int8(), reason="the processor has no VNNI")


class Tangle(nn.Module):
    """A grouped convolution, a residual that is read again, and sums into and out of floats."""

    def __init__(self):
        super().__init__()
        torch.manual_seed(0)
        self.stem, self.relu = nn.Conv2d(3, 16, 3, padding=1), nn.ReLU()
        self.convs = nn.ModuleList(nn.Conv2d(16, 16, 3, padding=1, groups=g) for g in (4, 1, 16, 1))
        self.tail = nn.Sequential(
            *(nn.Sequential(nn.Conv2d(16, 16, 1), nn.ReLU()) for _ in range(12))
        )

    def forward(self, x):
        a, b, c, d = self.convs
        first = self.relu(self.stem(x))
        second = self.relu(a(first) + first)
        third = self.relu(b(second) + first).sigmoid()
        fourth = self.relu(c(second) + third)
        return torch.cat(
            [self.tail(self.relu(d(fourth) + third.mean((2, 3), keepdim=True))), third], 1
        ).mean((2, 3))


@pytest.fixture(scope="module")
def resnet():
    reference = reference_of(small_resnet(), 32)
    return reference, calibrate(reference, IMAGES, 2)


def error_of(engine, reference, images):
    expected = run(reference.module, images)
    return (engine(images) - expected).norm(dim=1) / expected.norm(dim=1)


@needs_vnni
@pytest.mark.parametrize("network", [Tangle, small_resnet])
def test_int8_is_near_fp32_and_the_same_in_any_batch(network):
    with torch.random.fork_rng(devices=[]):
        reference = reference_of(network().eval(), 32)
    engine = Engine(reference, PLAN, calibrate(reference, IMAGES, 1))
    engine.check(4)
    assert error_of(engine, reference, IMAGES).max() < 0.05
    torch.testing.assert_close(engine(IMAGES)[5:6], engine(IMAGES[5:6]))


@needs_vnni
def test_a_quiet_channel_beside_a_loud_one_keeps_its_digits():
    with torch.random.fork_rng(devices=[]), torch.no_grad():
        torch.manual_seed(0)
        convs = [nn.Conv2d(3 if n == 0 else 16, 16, 1, bias=False) for n in range(5)]
        convs[1].weight[:8] *= 100
        convs[2].weight[:, :8] /= 100
    layers = [layer for conv in convs for layer in (conv, nn.ReLU())]
    reference = reference_of(nn.Sequential(*layers, nn.Flatten()).eval(), 32)
    engine = Engine(reference, PLAN, calibrate(reference, IMAGES, 1))
    assert error_of(engine, reference, IMAGES).max() < 0.08


@needs_vnni
@pytest.mark.slow
def test_resnet50_on_tissue_that_it_was_not_calibrated_on(shared):
    files = sorted((shared / "data/ucsb_breast").glob("*.jpg"))[::2]
    patches = [ops.gather_patches(np.array(Image.open(f)), [(0, 0, 384, 448)]) for f in files]
    patches = torch.tensor(np.concatenate(patches))
    reference = base.reference_of(feature_network(Weights.published("resnet50.tv_in1k")))
    engine = Engine(reference, PLAN, calibrate(reference, patches[::2], 2))
    assert error_of(engine, reference, patches[1::2]).mean() < 0.055


@given(st.integers(0, 2**32 - 1), st.sampled_from([3, 7]))
def test_a_kernels_rounding_errors_cancel(seed, side):
    exact = torch.tensor(np.random.default_rng(seed).uniform(-126, 126, (4, 5, side, side))).float()
    rounded = quantization._round_kernels(exact, INT8)
    assert torch.equal(rounded, rounded.round())
    assert (exact - rounded).abs().max() < 1
    assert (exact - rounded).sum((2, 3)).abs().max() < 0.501


def test_a_calibration_is_plain_json_and_does_not_depend_on_threads(resnet):
    reference, calibration = resnet
    assert model_file.decode(model_file.encode(calibration), Calibration) == calibration
    assert calibrate(reference, IMAGES, 1) == calibration


def test_no_pixel_is_clipped_however_dark_the_calibration(resnet):
    reference, _ = resnet
    pixels = next(iter(calibrate(reference, torch.full((1, 32, 32, 3), -1.9), 1).ranges.values()))
    assert (pixels.low, pixels.high) == ((-2.0,) * 3, (2.0,) * 3)


@pytest.mark.parametrize("name", ["test_vit", "test_efficientnet"])
def test_a_network_that_would_gain_nothing_has_no_calibration(name):
    reference = reference_of(timm.create_model(name, num_classes=0).eval(), 160)
    assert calibrate(reference, smooth_images(1, 160), 1) is None


def test_bad_patches_are_named(resnet):
    for images in (IMAGES[:0], IMAGES[:, 1:]):
        with pytest.raises(InputError, match="patches of 32 × 32 × 3"):
            calibrate(resnet[0], images, 1)
    with pytest.raises(ComputeError, match="not finite"):
        calibrate(resnet[0], IMAGES * torch.nan, 1)


def test_a_missing_or_foreign_calibration_is_refused(resnet):
    reference, calibration = resnet
    with pytest.raises(DeviceError, match="needs a calibration"):
        Engine(reference, PLAN)
    short = {k: dataclasses.replace(v, high=v.high[1:]) for k, v in calibration.ranges.items()}
    for ranges in ({}, short):
        with pytest.raises(ModelError, match="not of this network"):
            Engine(reference, PLAN, Calibration(1, ranges))


def test_resnet50_stays_in_8_bits_until_its_last_layer():
    with torch.device("meta"):
        network = fusion.fuse(timm.create_model("resnet50", num_classes=0).eval(), FusedConv)
    convs = list(fusion.convs(network))
    assert set(convs) - quantization.coded_nodes(network) == {convs[-1]}


@needs_vnni
def test_a_faulty_int8_layer_fails_the_self_check(resnet, monkeypatch):
    engine, right = Engine(resnet[0], PLAN, resnet[1]), OneDnnInt8Conv.forward
    monkeypatch.setattr(OneDnnInt8Conv, "forward", lambda *given: right(*given).clamp(max=1))
    with pytest.raises(ComputeError, match="net on onednn in int8"):
        engine.check(1)


def test_auto_takes_int8_only_where_it_is_allowed_and_exact(monkeypatch):
    monkeypatch.setattr(plan, "cpu_has_int8", lambda: True)
    assert choose("cpu", "auto", "auto", ["onednn-int8"]).precision == "int8"
    assert choose("cpu", "auto", "auto", ["tensorrt-int8"]).precision != "int8"
    assert choose("cpu", "torch", "auto", ["onednn-int8"]).precision == "fp32"
    monkeypatch.setattr(plan, "cpu_has_int8", lambda: False)
    assert choose("cpu", "auto", "auto", ["onednn-int8"]).precision != "int8"
    assert low_precision_plans(PLAN.device) == []
    with pytest.raises(DeviceError, match="needs VNNI"):
        choose("cpu", "auto", "int8")
