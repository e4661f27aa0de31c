import contextlib
import sys
import types

import numpy as np
import pytest
import torch
import xgboost
from numpy.testing import assert_allclose

from fastmargin import ComputeError
from fastmargin.learning import trees

FEATURES = np.random.default_rng(0).lognormal(-2, 1, (300, 12)).astype(np.float32)
POSITIVE = FEATURES[:, 0] > FEATURES[:, 1]


@pytest.fixture(scope="module")
def fitted():
    return trees.fit_trees(FEATURES, POSITIVE, threads=1)


@pytest.fixture
def stand_in(monkeypatch):
    """torch's "cpu:0" for the GPU, and NumPy for CuPy."""
    cuda = types.SimpleNamespace(Device=lambda index: contextlib.nullcontext())
    cupy = types.SimpleNamespace(cuda=cuda, from_dlpack=np.from_dlpack)
    monkeypatch.setitem(sys.modules, "cupy", cupy)
    monkeypatch.setattr(trees, "trees_device", str)
    real = xgboost.Booster.set_param
    monkeypatch.setattr(
        xgboost.Booster, "set_param", lambda self, given: "device" in given or real(self, given)
    )
    return "cpu:0"


@pytest.fixture(params=["stand-in", pytest.param("real", marks=pytest.mark.gpu)])
def gpu(request):
    if request.param == "stand-in":
        return request.getfixturevalue("stand_in")
    if trees.trees_device("cuda:0") == "cpu":
        pytest.skip("needs XGBoost's CUDA build and CuPy")
    return "cuda:0"


def test_a_cpu_only_build_runs_on_the_cpu_and_says_so(fitted, monkeypatch):
    monkeypatch.setattr(xgboost, "build_info", lambda: {"USE_CUDA": False})
    assert trees.Trees(fitted, "cuda:9").device == "cpu"
    assert trees.fit_trees(FEATURES, POSITIVE, threads=2, device="cuda:9") == fitted


def test_the_gpu_predictor_takes_tensors_and_equals_the_cpus(fitted, gpu):
    on_gpu = trees.Trees(fitted, gpu)
    features = on_gpu.place(FEATURES)
    assert (on_gpu.device, type(features)) == (gpu, torch.Tensor)
    assert_allclose(on_gpu(features), trees.Trees(fitted)(FEATURES), atol=1e-5)
    for bad in (torch.nan, torch.inf, -torch.inf):
        with pytest.raises(ComputeError, match="not finite"):
            on_gpu(features.index_fill(0, torch.tensor([7], device=gpu), bad))


def test_a_gpu_predictor_that_differs_fails_the_self_check(fitted, stand_in):
    sys.modules["cupy"].from_dlpack = lambda tensor: tensor.numpy() * 1.1
    with pytest.raises(ComputeError, match="self-check failed: XGBoost"):
        trees.Trees(fitted, stand_in)


@pytest.mark.gpu
def test_trees_fitted_on_a_gpu_run_on_the_cpu():
    if trees.trees_device("cuda:0") == "cpu":
        pytest.skip("needs XGBoost's CUDA build and CuPy")
    fitted = trees.fit_trees(FEATURES, POSITIVE, threads=1, device="cuda:0")
    assert ((trees.Trees(fitted)(FEATURES) > 0.5) == POSITIVE).mean() > 0.98
