import functools
import os
import shutil

import pytest

from fastmargin.cli import main
from tests.cli.catalogue import make
from tests.cli.harness import Ended


@pytest.fixture(scope="session")
def made(tmp_path_factory):
    """The folder of a pipeline's good files."""

    @functools.cache
    def folder_of(pipeline):
        make(pipeline, folder := tmp_path_factory.mktemp(pipeline))
        return folder

    return folder_of


@pytest.fixture
def inputs(command, made, tmp_path):
    """This test's own links to them."""
    return shutil.copytree(made(command.pipeline), tmp_path / "in", copy_function=os.link)


@pytest.fixture
def outputs(tmp_path):
    (folder := tmp_path / "results").mkdir()
    return folder


@pytest.fixture
def here(capfd):
    def run(*words):
        capfd.readouterr()
        return Ended(main([str(word) for word in words]), *capfd.readouterr())

    return run
