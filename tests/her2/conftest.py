import pytest

import fastmargin as fm
from fastmargin.bench.seeded import write_seeded_weights
from fastmargin.her2 import synthetic


@pytest.fixture(scope="session")
def her2_table(tmp_path_factory):
    """Four synthetic patients of each score, with two images each."""
    return synthetic.write_cohort(tmp_path_factory.mktemp("her2"), 4, 2)


@pytest.fixture(scope="session")
def quick(tmp_path_factory):
    """Training options for timm's smallest network, seeded."""
    weights = write_seeded_weights("test_resnet", tmp_path_factory.mktemp("weights"))
    options = {"input_px": 48, "epochs": 1, "learning_rate": 1e-3, "precision": "fp32"}
    return {"network": "test_resnet", "weights": weights, **options}


@pytest.fixture(scope="session")
def her2_model(her2_table, quick):
    return fm.her2.train(her2_table, **quick | {"epochs": 14, "patience": 14})


@pytest.fixture(scope="session")
def her2_path(her2_model, her2_table):
    her2_model.save(path := her2_table.parent / "her2.fmm")
    return path


@pytest.fixture(scope="session")
def scorer(her2_path):
    with fm.her2.Scorer(her2_path, precision="fp32") as warm:
        yield warm
