from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

import fastmargin as fm
from fastmargin import ops

SHARED = Path(__file__).resolve().parents[2] / "shared"

settings.register_profile(
    "seeded",
    derandomize=True,
    max_examples=40,
    deadline=None,
    database=None,
    suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow],
)
settings.load_profile("seeded")


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu"):
        import torch

        if not (ops.WITH_CUDA and torch.cuda.is_available()):
            pytest.skip("needs a CUDA build and a GPU")


@pytest.fixture(scope="session", autouse=True)
def session_cache(tmp_path_factory):
    """Tests leave the user's cache alone."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("FASTMARGIN_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(scope="session")
def shared():
    """Public test data and the oracle, which live beside the checkout."""
    if not (SHARED / "data").is_dir():
        pytest.skip("needs the public test data in ../shared")
    return SHARED


@pytest.fixture(scope="session")
def cohort(tmp_path_factory):
    """The table of six small synthetic slides."""
    from fastmargin.duv.synthetic_cohort import write_cohort

    return write_cohort(tmp_path_factory.mktemp("cohort"), slides=6, side=1600)


@pytest.fixture(scope="session")
def model_path(cohort):
    path = cohort.parent / "model.fmm"
    fm.duv.train(cohort, importance_network="densenet121.ra_in1k").save(path)
    return path


@pytest.fixture(scope="session")
def model(model_path):
    return fm.Model.load(model_path)


@pytest.fixture(scope="session")
def classifier(model):
    with fm.Classifier(model) as warm:
        yield warm


@pytest.fixture(scope="session")
def specimen():
    """Half tumour, of a size that is no multiple of a patch."""
    image = fm.duv.synthetic_specimen(1730, 2111, tumour=0.5, seed=50)
    image.flags.writeable = False
    return image


@pytest.fixture(scope="session")
def seeded_densenet169(tmp_path_factory):
    """A weights file, since the default importance network's own may be out of reach."""
    from fastmargin.bench.seeded import write_seeded_weights

    return write_seeded_weights("densenet169", tmp_path_factory.mktemp("weights"))


@pytest.fixture(scope="session")
def tiny_options(tmp_path_factory):
    """Training options for timm's smallest network, seeded: a patch takes a millisecond."""
    from fastmargin.bench.seeded import write_seeded_weights

    weights = write_seeded_weights("test_resnet", tmp_path_factory.mktemp("weights"))
    return {
        "feature_network": "test_resnet",
        "feature_weights": weights,
        "importance_network": "test_resnet",
        "importance_weights": weights,
        "precision": "fp32",
        "cache": False,
    }


@pytest.fixture(scope="session")
def tiny_model(cohort, tiny_options):
    return fm.duv.train(cohort, synthetic=True, patch_size=100, **tiny_options)


@pytest.fixture(scope="session")
def local_cluster():
    """Starts a scheduler and worker processes on the loopback interface. The dead restart."""
    distributed = pytest.importorskip("distributed")
    return lambda workers: distributed.LocalCluster(
        n_workers=workers,
        threads_per_worker=2,
        host="127.0.0.1",
        dashboard_address="127.0.0.1:0",
        scheduler_kwargs={"dashboard": False},
        memory_limit=0,
    )
