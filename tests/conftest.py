from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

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


@pytest.fixture(scope="session")
def shared():
    """Public test data and the oracle, which live beside the checkout."""
    if not (SHARED / "data").is_dir():
        pytest.skip("needs the public test data in ../shared")
    return SHARED
