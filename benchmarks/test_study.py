"""Training and evaluation, beside the same steps in eager torch and XGBoost."""

import multiprocessing
import os
import resource
import subprocess
import sys
import time

import numpy as np
import pytest
import timm
import torch
import xgboost
from PIL import Image

import fastmargin as fm
from fastmargin.duv.backends.cpu import CpuRun
from fastmargin.duv.study import rounding
from fastmargin.duv.synthetic_cohort import write_cohort
from fastmargin.io.labels import BENIGN_OR_MALIGNANT, read_labels
from fastmargin.learning import trees

OPTIONS = {"importance_network": "densenet121.ra_in1k"}


@pytest.fixture(scope="module")
def table(tmp_path_factory):
    """FASTMARGIN_BENCH_TABLE may name a table of real slides, with the columns file and label."""
    given = os.environ.get("FASTMARGIN_BENCH_TABLE")
    return given or write_cohort(tmp_path_factory.mktemp("cohort"), slides=10, side=2000)


def eager_training(table):
    resnet = timm.create_model("resnet50.tv_in1k", pretrained=True, num_classes=0).eval()
    mean, std = (torch.tensor(resnet.pretrained_cfg[key])[:, None, None] for key in ("mean", "std"))
    features, labels = [], []
    for row in read_labels(table, BENIGN_OR_MALIGNANT):
        image = np.asarray(Image.open(row.path).convert("RGB"))
        grid = fm.ops.Grid.of_patches(image.shape[:2])
        for y, x, height, width in grid.boxes(
            *np.nonzero(fm.ops.foreground_fraction(image) >= 0.8)
        ):
            patch = Image.fromarray(image[y : y + height, x : x + width])
            patch = torch.tensor(np.asarray(patch.resize((224, 224), Image.Resampling.BILINEAR)))
            patch = (patch.permute(2, 0, 1) / 255 - mean) / std
            turned = [side.rot90(k, (1, 2)) for side in (patch, patch.flip(2)) for k in range(4)]
            with torch.inference_mode():
                features.append(resnet(torch.stack(turned)).numpy())
            labels += [row.label == "malignant"] * 8
    return xgboost.XGBClassifier().fit(np.concatenate(features), labels)


def seconds(function, *arguments, **options):
    start = time.perf_counter()
    function(*arguments, **options)
    return time.perf_counter() - start


def test_training(table, note, monkeypatch):
    """The peer has no int8 to calibrate and measure, so that step's time is also given apart."""
    step, spent = rounding.calibrate_and_compare, []

    def timed(study):
        start, found = time.perf_counter(), step(study)
        spent.append(time.perf_counter() - start)
        return found

    monkeypatch.setattr(rounding, "calibrate_and_compare", timed)
    train = fm.duv.train  # imported before the clock starts, as the peer's libraries are
    ours, eager = seconds(train, table, cache=False, **OPTIONS), seconds(eager_training, table)
    note(f"{ours:.1f} s, eager {eager:.1f} s: {eager / ours:.1f}×")
    note(f"without int8's {spent[0]:.1f} s: {eager / (ours - spent[0]):.1f}×")


def test_a_repeated_evaluation(table, note, tmp_path):
    command = [sys.executable, "-m", "fastmargin", "evaluate", table, "--overwrite"]
    command += ["-o", tmp_path, "--cache", tmp_path / "cache"]
    command += ["--importance-network", OPTIONS["importance_network"]]
    first, again = (
        seconds(subprocess.run, command, check=True, capture_output=True) for _ in range(2)
    )
    note(f"the command takes {first:.1f} s, and then {again:.1f} s: {first / again:.1f}×")


def train_on_random_features(table):
    """The real networks are loaded, but random numbers stand in for 50 minutes of their output."""

    def embed(run, window, boxes, ids, *, last):
        if len(ids):
            run.job.sink(ids, np.random.default_rng().random((len(ids), 2048), np.float32))

    CpuRun.embed, trees.ROUNDS = embed, 5  # memory peaks before the first tree
    model = fm.duv.train(table, cache=False, device="cpu", patch_size=48, **OPTIONS)
    patches = sum(sum(slide.patches.values()) for slide in model.training.slides)
    return patches, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss


@pytest.mark.skipif(not os.environ.get("FASTMARGIN_BENCH_FULL_SIZE"), reason="takes minutes")
def test_memory_at_the_papers_size(tmp_path, note):
    table = write_cohort(tmp_path, slides=60, side=1450)
    with multiprocessing.get_context("fork").Pool(1) as pool:
        patches, peak_kb = pool.apply(train_on_random_features, (table,))
    note(f"{patches:,} patches × 8 peak at {peak_kb * 1024 / 1e9:.1f} GB")
