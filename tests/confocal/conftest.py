import functools

import pytest

import fastmargin as fm
from fastmargin.confocal import synthetic


@functools.cache
def _site(kind, seed=0):
    pixels = fm.confocal.synthetic_site(kind, seed)
    pixels.flags.writeable = False
    return pixels


@pytest.fixture(scope="session")
def site():
    """A synthetic site of this kind."""
    return _site


@pytest.fixture(scope="session")
def sites_table(tmp_path_factory):
    """Three patients with five synthetic sites each."""
    return synthetic.write_cohort(tmp_path_factory.mktemp("sites"), patients=3)
