"""Predictions at the paper's sizes. Synthetic studies and random weights change no time."""

import dataclasses
import functools
import shutil

import numpy as np
import pytest
import safetensors.torch
import SimpleITK as sitk
import torch

import fastmargin as fm
from benchmarks.sisters import as_if_trained, time_command
from fastmargin.dce import synthetic
from fastmargin.dce.cohort import read_cases
from fastmargin.dce.network import Network
from fastmargin.dce.predictor import trained_network
from fastmargin.dce.settings import NETWORKS, Settings
from fastmargin.io.mri import Grid
from fastmargin.learning.placement import seeded
from tests.dce.studies import datasets, write_dicom


@pytest.fixture(scope="module")
def table(tmp_path_factory):
    return synthetic.write_cohort(tmp_path_factory.mktemp("dce"), 4)


@pytest.fixture(scope="module")
def model_of(table):
    narrow = fm.dce.train(table, width=2, epochs=1, cache=False)
    cases = fm.dce.prepare(table, cache=False)

    @functools.cache
    def widened(name):
        with seeded(0):
            weights = safetensors.torch.save(Network(Settings(name)).state_dict())
        model = dataclasses.replace(narrow, settings=Settings(name), weights=weights)
        inputs = np.concatenate([case.input_for(name) for case in cases] * 9)[:120]
        return as_if_trained(fm.dce.Predictor, model, np.split(inputs, 6))

    return widened


@pytest.fixture(scope="module", params=[(2, 2), (5, 4)], ids=["60x256x256", "150x512x512"])
def exam(request, tmp_path_factory):
    """Four phases, in a DICOM file for each slice. The second is usual, and ten times the first."""
    folder, rng = tmp_path_factory.mktemp("exam"), np.random.default_rng(0)
    small, (deep, wide) = synthetic.synthetic_study("upgraded", shape=(30, 128, 128)), request.param
    phases, mask = (
        each.repeat(wide, -1).repeat(wide, -2).repeat(deep, -3)
        for each in (small.phases, small.mask)
    )
    phases += rng.integers(0, 16, phases.shape, np.int16)
    steps = np.diag([5 / deep, 2.8 / wide, 2.8 / wide])[:, ::-1]
    grid = Grid(mask.shape, steps, np.array([-179.0, -179, -75]))
    synthetic.write_nifti(folder / "mask.nii", mask.astype(np.uint8), grid)
    write_dicom(folder / "dicom", datasets(phases, grid, rescaled=False))
    yield fm.dce.Case(folder / "dicom", folder / "mask.nii")
    shutil.rmtree(folder)


def with_itk(case):
    """The standardised subtractions, and none of our checks."""
    folder, reader = str(case.study), sitk.ImageSeriesReader
    names = [
        reader.GetGDCMSeriesFileNames(folder, each) for each in reader.GetGDCMSeriesIDs(folder)
    ]
    before, *after = (sitk.GetArrayFromImage(sitk.ReadImage(each)) for each in names[::-1])
    held = sitk.GetArrayFromImage(sitk.ReadImage(case.mask)).any((1, 2))
    volumes = (np.subtract(each, before, dtype=np.float32) for each in after)
    return [(v[held].clip(*np.percentile(v, (1, 99))) - v.mean()) / v.std() for v in volumes]


@pytest.mark.parametrize("runner", ["fastmargin", "eager fp32", "eager half"])
@pytest.mark.parametrize("name", NETWORKS)
@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def test_prediction(benchmark, note, table, model_of, device, name, runner):
    benchmark.group = f"a prepared DCE-MRI case to its score, {name}, {device}"
    model, case = model_of(name), fm.dce.prepare_case(read_cases(table)[0].case)
    network = trained_network(model).to(device)
    rounds = 2 if name == "detection-transfer" else 10

    half, layout = None, torch.contiguous_format
    if runner == "eager half":
        half, layout = torch.float16 if device == "cuda" else torch.bfloat16, torch.channels_last
        network.encoder.to(half, memory_format=layout)

    @torch.inference_mode()
    def eager():
        images = torch.from_numpy(case.input_for(name))
        encoded = network.encoder(images.to(device, half or torch.float32, memory_format=layout))
        encoded = encoded.float().unflatten(0, (-1, 1) if name == "cnn" else (1, -1))
        return network.slice_logits(encoded).mean(1).softmax(1)[:, 1].max().item()

    if runner != "fastmargin":
        assert 0 < benchmark.pedantic(eager, rounds=rounds, warmup_rounds=1) < 1
        return
    with fm.dce.Predictor(model, device) as predictor:
        found = benchmark.pedantic(
            predictor.predict_prepared, (case,), rounds=rounds, warmup_rounds=1
        )
    note(found.provenance.precision)
    assert found.score == pytest.approx(eager(), abs=0.01)


@pytest.mark.benchmark(group="DCE-MRI: from DICOM to the networks' input")
@pytest.mark.parametrize("way", [fm.dce.prepare_case, with_itk])
def test_preparing(benchmark, exam, way):
    assert benchmark.pedantic(way, (exam,), rounds=2)


@pytest.mark.benchmark(group="DCE-MRI: from DICOM to a prediction")
def test_study(benchmark, note, exam, model_of):
    with fm.dce.Predictor(model_of("detection-transfer")) as predictor:
        result = benchmark.pedantic(predictor.predict, (exam,), rounds=2)
    note(result.timings)
    assert result.prepared.facts.side == "left"


@pytest.mark.benchmark(group="DCE-MRI: from DICOM to a prediction")
def test_command(benchmark, note, tmp_path, exam, model_of):
    model_of("detection-transfer").save(model := tmp_path / "model.fmm")
    words = exam.study, "--mask", exam.mask, "-m", model, "-o", tmp_path
    assert "Report" in time_command(benchmark, note, "dce", "predict", *words)
