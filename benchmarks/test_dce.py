"""Predictions at the paper's sizes. Synthetic studies and random weights change no time."""

import dataclasses
import json
import subprocess
import sys

import numpy as np
import pytest
import safetensors.torch
import torch

import fastmargin as fm
from fastmargin.dce import synthetic
from fastmargin.dce.cohort import read_cases
from fastmargin.dce.network import Network
from fastmargin.dce.predictor import trained_network
from fastmargin.dce.settings import NETWORKS, Settings
from fastmargin.io.mri import Grid
from fastmargin.learning.placement import seeded
from tests.dce.studies import datasets, write_dicom

# A child's peak memory starts from its parent's, so a small process goes between.
PEAK = """import resource, subprocess, sys
subprocess.check_call(sys.argv[1:])
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"""


@pytest.fixture(scope="module")
def table(tmp_path_factory):
    return synthetic.write_cohort(tmp_path_factory.mktemp("dce"), 4)


@pytest.fixture(scope="module")
def model_of(table):
    narrow = fm.dce.train(table, width=2, epochs=1, cache=False)

    def widened(name):
        with seeded(0):
            weights = safetensors.torch.save(Network(Settings(name)).state_dict())
        return dataclasses.replace(narrow, settings=Settings(name), weights=weights)

    return widened


@pytest.fixture(scope="module")
def exam(tmp_path_factory):
    """Four phases of 512 × 512 × 150, in 600 DICOM files."""
    folder, rng = tmp_path_factory.mktemp("exam"), np.random.default_rng(0)
    small = synthetic.synthetic_study("upgraded", shape=(30, 128, 128))
    phases, mask = (a.repeat(4, -1).repeat(4, -2).repeat(5, -3) for a in (small.phases, small.mask))
    phases += rng.integers(0, 16, phases.shape, np.int16)
    grid = Grid(mask.shape, np.diag([1.0, 0.7, 0.7])[:, ::-1], np.array([-179.0, -179, -75]))
    synthetic.write_nifti(folder / "mask.nii", mask.astype(np.uint8), grid)
    write_dicom(folder / "dicom", datasets(phases, grid, rescaled=False))
    return fm.dce.Case(folder / "dicom", folder / "mask.nii")


@pytest.mark.parametrize("runner", ["fastmargin", "eager fp32"])
@pytest.mark.parametrize("name", NETWORKS)
@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def test_prediction(benchmark, table, model_of, device, name, runner):
    benchmark.group = f"a prepared DCE-MRI case to its score, {name}, {device}"
    model, case = model_of(name), fm.dce.prepare_case(read_cases(table)[0].case)
    network = trained_network(model).to(device)
    rounds = 2 if name == "detection-transfer" else 10

    @torch.inference_mode()
    def eager():
        images = torch.from_numpy(case.input_for(name)).to(device).float()
        encoded = network.encoder(images).unflatten(0, (-1, 1) if name == "cnn" else (1, -1))
        return network.slice_logits(encoded).mean(1).softmax(1)[:, 1].max().item()

    if runner == "eager fp32":
        assert 0 < benchmark.pedantic(eager, rounds=rounds, warmup_rounds=1) < 1
        return
    with fm.dce.Predictor(model, device) as predictor:
        found = benchmark.pedantic(
            predictor.predict_prepared, (case,), rounds=rounds, warmup_rounds=1
        )
    assert found.score == pytest.approx(eager(), abs=0.01)


def test_study(benchmark, note, exam, model_of):
    benchmark.group = "512 × 512 × 150 × 4 from DICOM to a prediction"
    with fm.dce.Predictor(model_of("detection-transfer")) as predictor:
        result = benchmark.pedantic(predictor.predict, (exam,), rounds=2)
    note(result.timings)
    assert result.prepared.facts.shape == (150, 512, 512)


@pytest.mark.parametrize("name", ["detection-transfer", "rrcnn"])
def test_command(benchmark, note, tmp_path, exam, model_of, name):
    """A new process, with its imports and the report. The aim is under 10 s and 3 GB."""
    benchmark.group = "512 × 512 × 150 × 4 from DICOM to a prediction"
    model_of(name).save(model := tmp_path / "model.fmm")
    options = ["--mask", exam.mask, "-m", model, "-o", tmp_path, "--json"]

    def run():
        command = [sys.executable, "-m", "fastmargin", "dce", "predict", exam.study, *options]
        out = subprocess.check_output([sys.executable, "-c", PEAK, *command]).splitlines()
        return json.loads(out[0]), int(out[1]) * 1024

    found, peak = benchmark.pedantic(run, rounds=1)
    note(f"{peak / 1e9:.2f} GB; {found['timings']}")
    assert peak < 3e9
