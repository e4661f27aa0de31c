"""Slides are synthetic, and DenseNet169 has seeded weights: neither changes the time taken."""

import functools

import pytest
import torch
import xgboost

import fastmargin as fm
from fastmargin.bench.peers import load_network
from fastmargin.bench.seeded import write_seeded_weights
from fastmargin.duv.synthetic_cohort import write_cohort

NOTES = []


@functools.lru_cache(1)
def slide_of(height, width, fill=0.65):
    return fm.duv.synthetic_specimen(height, width, tumour=0.3, fill=fill, seed=7)


@pytest.fixture(scope="session", autouse=True)
def session_cache(tmp_path_factory):
    """Benchmarks leave the user's cache alone, but for a GPU's compiled engines."""
    with pytest.MonkeyPatch.context() as patch:
        if not torch.cuda.is_available():
            patch.setenv("FASTMARGIN_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(scope="session")
def slide():
    return slide_of


@pytest.fixture(scope="session")
def model_path(tmp_path_factory):
    folder = tmp_path_factory.mktemp("model")
    table = write_cohort(folder, slides=6, side=2400)  # patches enough for auto to consider int8
    weights = write_seeded_weights("densenet169", folder)
    model = fm.duv.train(table, importance_weights=weights, synthetic=True, cache=folder)
    model.save(folder / "model.fmm")
    return folder / "model.fmm"


@pytest.fixture(scope="session")
def peer_parts(model_path):
    """The same networks and trees, as a peer takes them."""
    model = fm.Model.load(model_path)
    features, importance = model.networks()
    return (
        load_network(features.name, features.data, features_only=True),
        load_network(importance.name, importance.data, features_only=False),
        xgboost.Booster(model_file=bytearray(model.trees)),
    )


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and not (fm.ops.WITH_CUDA and torch.cuda.is_available()):
        pytest.skip("needs a CUDA build and a GPU")


@pytest.fixture
def note(request):
    """Prints a figure that is not a time, after the tables."""
    return lambda text: NOTES.append(f"{request.node.name}: {text}")


def pytest_terminal_summary(terminalreporter):
    for line in NOTES:
        terminalreporter.write_line(line)
