"""The GPU backend's control flow against the CPU's: on stand-ins here, and for real on a GPU."""

import contextlib

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal

from fastmargin.duv import Settings, synthetic_specimen
from fastmargin.duv.backends import cuda
from fastmargin.duv.backends.cpu import CpuBackend
from fastmargin.engines.plan import Plan, choose
from fastmargin.networks.weights import Weights
from tests import host_cuda
from tests.features import features_of
from tests.networks import write_seeded_weights

NETWORK = "test_resnet"  # timm's smallest


@pytest.fixture(scope="module")
def weights(tmp_path_factory):
    path = write_seeded_weights(NETWORK, tmp_path_factory.mktemp("weights"))
    return Weights.of_bytes(NETWORK, path.read_bytes())


@pytest.fixture(scope="module")
def on_cpu(weights):
    with contextlib.closing(CpuBackend(choose("cpu", "auto", "fp32"), 2, weights, weights)) as cpu:
        yield cpu


@pytest.fixture(params=["stand-in", pytest.param("real", marks=pytest.mark.gpu)])
def on_gpu(request, weights, monkeypatch):
    for name, value in {
        "GRAPH_SIZES": (2, 5, 8),
        "FIRST_BATCHES": (2, 5),
        "MAX_WINDOWS": 2,
        "MAX_BATCHES": 1,
    }.items():
        monkeypatch.setattr(cuda, name, value)
    if request.param == "real":
        return cuda.CudaBackend(choose("cuda", "cudnn", "fp32"), 2, weights, weights)
    host_cuda.install(monkeypatch)
    return cuda.CudaBackend(Plan(torch.device("cpu"), "torch", "fp32"), 2, weights, weights)


@pytest.mark.parametrize(
    ("window_bytes", "orientations", "stored", "options"),
    [
        (1, 1, lambda image: image, {}),  # a cell at a time
        (150_000, 1, torch.tensor, {}),  # parts of rows
        (800_000, 1, lambda image: image * np.uint16(257), {}),  # several rows
        (2**24, 8, lambda image: image[..., ::-1].copy(), {"channel_order": "bgr"}),
        (2**24, 1, np.zeros_like, {}),
    ],
)
def test_every_patch_gets_its_own_features_once(
    on_cpu, on_gpu, monkeypatch, window_bytes, orientations, stored, options
):
    monkeypatch.setattr(cuda, "WINDOW_BYTES", window_bytes)
    image, settings = stored(synthetic_specimen(533, 618, tumour=0.4)), Settings(patch_size=100)
    ids, features, found = features_of(image, on_gpu, settings, orientations, **options)
    expected_ids, expected_features, expected = features_of(
        image, on_cpu, settings, orientations, **options
    )
    assert len(ids) == orientations * expected.valid.sum()
    assert_array_equal(ids, expected_ids)
    assert_array_equal(found.foreground, expected.foreground)
    assert_allclose(features, expected_features, atol=1e-4)
    assert_allclose(found.heat, expected.heat, rtol=1e-3, atol=1e-5)


def test_work_in_flight_is_bounded(on_gpu, monkeypatch):
    monkeypatch.setattr(cuda, "WINDOW_BYTES", 1)
    embed, held = cuda.CudaRun.embed, []

    def watched(run, *arguments, **options):
        embed(run, *arguments, **options)
        held.append((len(run._windows), len(run._batches)))

    monkeypatch.setattr(cuda.CudaRun, "embed", watched)
    features_of(synthetic_specimen(600, 600, fill=1), on_gpu, Settings(patch_size=100))
    assert len(held) == 36
    assert (np.max(held, axis=0) <= (2, 1)).all()
