import subprocess
import sys

import pytest
import torch
from torch import nn

import fastmargin as fm
from fastmargin.bench.seeded import seeded_network
from fastmargin.engines.calibrating import calibrate
from fastmargin.engines.engine import Engine
from fastmargin.engines.kept import KeptNetwork
from fastmargin.engines.plan import choose
from fastmargin.errors import DeviceError
from fastmargin.networks.grad_cam import GradCamPlusPlus
from tests.networks import reference_of, small_resnet, smooth_images

FP32 = choose("cpu", "auto", "fp32")


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("FASTMARGIN_CACHE", str(tmp_path))
    return tmp_path / "networks"


def start(reference, plan=FP32, calibration=None, identity="one"):
    """An engine's output, and whether its reference had to be made."""
    made = []
    network = KeptNetwork(identity, lambda: made.append(True) or reference)
    engine = Engine(network, plan, calibration)
    engine.check(2)
    return engine(engine.input_of(smooth_images(3, reference.side))), bool(made)


@pytest.mark.parametrize("precision", ["fp32", "bf16", "int8"])
def test_a_second_start_builds_nothing_and_gives_the_same_bits(precision):
    try:
        plan = choose("cpu", "auto", precision)
    except DeviceError as error:
        pytest.skip(str(error))
    reference = reference_of(small_resnet(), 32)
    calibration = calibrate(reference, smooth_images(8, 32), 1)
    first, second = (start(reference, plan, calibration) for _ in range(2))
    assert (first[1], second[1]) == (True, False)
    assert torch.equal(first[0], second[0])


def test_a_densenets_map_is_kept():
    reference = reference_of(GradCamPlusPlus(seeded_network("densenet121"), "densenet121"), 64)
    first, second = start(reference), start(reference)
    assert not second[1]
    assert torch.equal(first[0], second[0])


def test_other_weights_and_other_calibrations_are_not_mistaken_for_kept_ones():
    reference = reference_of(small_resnet(), 32)
    assert start(reference)[1]
    assert start(reference, identity="another")[1]
    try:
        int8 = choose("cpu", "auto", "int8")
    except DeviceError as error:
        pytest.skip(str(error))
    for count in (4, 8):
        assert start(reference, int8, calibrate(reference, smooth_images(count, 32), 1))[1]


def test_a_damaged_entry_is_made_again(cache):
    reference = reference_of(small_resnet(), 32)
    expected, _ = start(reference)
    (entry,) = cache.iterdir()
    data = bytearray(entry.read_bytes())
    data[len(data) // 2] ^= 1
    entry.write_bytes(data)
    found, made = start(reference)
    assert made
    assert torch.equal(found, expected)
    assert not start(reference)[1]


def test_a_network_with_no_spelling_runs_and_is_not_kept(cache):
    class Wavy(nn.Sequential):
        def forward(self, images):
            return torch.sin(super().forward(images))

    assert start(reference_of(Wavy(nn.Conv2d(3, 4, 3), nn.ReLU()).eval(), 16))[1]
    assert not cache.exists()


def test_with_no_identity_nothing_is_written(cache):
    start(reference_of(small_resnet(), 32), identity=None)
    assert not cache.exists()


@pytest.mark.slow
def test_a_classifiers_second_start_imports_no_timm(model_path):
    code = "import sys, fastmargin as fm; fm.Classifier(sys.argv[1], 'cpu'); print(*sys.modules)"
    first, second = (
        subprocess.check_output([sys.executable, "-c", code, model_path], text=True).split()
        for _ in range(2)
    )
    assert "timm" in first
    assert "timm" not in second


def test_a_classifier_can_be_told_to_keep_nothing(model_path, cache):
    fm.Classifier(model_path, "cpu", cache=False).close()
    assert not cache.exists()
