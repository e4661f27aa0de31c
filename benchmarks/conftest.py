"""Slides are synthetic, and DenseNet169 has seeded weights: neither changes the time taken."""

import functools

import pytest
import safetensors.torch
import timm
import xgboost

import fastmargin as fm
from fastmargin.duv.synthetic_cohort import write_cohort
from tests.networks import write_seeded_weights

NOTES = []


@functools.lru_cache(1)
def slide_of(height, width, fill=0.65):
    return fm.duv.synthetic_specimen(height, width, tumour=0.3, fill=fill, seed=7)


@pytest.fixture(scope="session")
def slide():
    return slide_of


@pytest.fixture(scope="session")
def model_path(tmp_path_factory):
    folder = tmp_path_factory.mktemp("model")
    table = write_cohort(folder, slides=6, side=1600)
    weights = write_seeded_weights("densenet169", folder)
    fm.duv.train(table, importance_weights=weights, synthetic=True).save(folder / "model.fmm")
    return folder / "model.fmm"


@pytest.fixture(scope="session")
def peer_parts(model_path):
    """The same networks and trees, as a peer takes them."""
    model = fm.Model.load(model_path)
    resnet = timm.create_model(model.settings.feature_network, pretrained=True, num_classes=0)
    densenet = timm.create_model("densenet169")
    densenet.load_state_dict(safetensors.torch.load(model.weights[model.importance_sha256]))
    booster = xgboost.Booster(model_file=bytearray(model.trees))
    return resnet.eval(), densenet.eval(), booster


@pytest.fixture
def note(request):
    """Prints a figure that is not a time, after the tables."""
    return lambda text: NOTES.append(f"{request.node.name}: {text}")


def pytest_terminal_summary(terminalreporter):
    for line in NOTES:
        terminalreporter.write_line(line)
