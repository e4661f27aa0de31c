import pytest

import fastmargin as fm
from fastmargin.dce import synthetic
from tests.dce.studies import write_itk

TINY = {"width": 2, "slices": 4, "region_px": 32, "quarter_px": 32}
TINY |= {"epochs": 1, "detector_epochs": 1, "precision": "fp32"}


@pytest.fixture(scope="session")
def study():
    """Its voxels are of three sizes: 5, 2.5 and 2 mm."""
    return synthetic.synthetic_study("upgraded", "left", 3, (12, 64, 96))


@pytest.fixture
def case_of(tmp_path, study):
    """Writes the study and its mask, or others in their place."""

    def write(phases=study.phases, mask=study.mask, grid=study.grid, **where):
        path = None if mask is None else write_itk(tmp_path / "mask.nii", mask, grid)
        return fm.dce.Case(write_itk(tmp_path / "study.nii", phases, grid), path, **where)

    return write


@pytest.fixture(scope="session")
def cases_table(tmp_path_factory):
    return synthetic.write_cohort(tmp_path_factory.mktemp("dce"), 10)


@pytest.fixture(scope="session")
def tiny():
    return TINY


@pytest.fixture(scope="session")
def tiny_models(cases_table):
    networks = ("detection-transfer", "rrcnn", "cnn")
    return {name: fm.dce.train(cases_table, network=name, **TINY) for name in networks}
