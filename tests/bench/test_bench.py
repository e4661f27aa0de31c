import dataclasses
import json
import time

import huggingface_hub
import numpy as np
import pytest
import xgboost
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

import fastmargin as fm
from fastmargin.bench import comparison, seeded, trial
from fastmargin.bench.table import as_table
from fastmargin.cli import main

peers = pytest.importorskip("fastmargin.bench.peers", exc_type=ImportError)


@pytest.fixture
def in_process(monkeypatch):
    """The trials, without the seconds that a fresh process takes to import torch."""
    monkeypatch.setattr(
        comparison, "run_trial", lambda asked, folder: trial.measure(asked, folder, time.time())
    )


@pytest.fixture
def run(capsys, tiny_model, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    tiny_model.save("tiny.fmm")
    return lambda *words: (main(["bench", "-m", "tiny.fmm", *words]), *capsys.readouterr())


@pytest.mark.parametrize("peer", ["Plain", "Tuned"])
def test_a_peer_does_the_same_work(tiny_model, cohort, peer):
    features, importance = tiny_model.networks()
    script = getattr(peers, peer)(
        peers.load_network(features.name, features.data, features_only=True),
        peers.load_network(importance.name, importance.data, features_only=False),
        xgboost.Booster(model_file=bytearray(tiny_model.trees)),
        "cpu",
        100,
    )
    for label in ("benign", "malignant"):
        image = peers.read_image(str(min(cohort.parent.glob(f"*-{label}-*.jpg"))))[400:1000]
        ours = fm.classify_wsi(image, tiny_model)
        assert (script(image) > ours.threshold) == (label == "malignant")
        assert script.patches == len(ours.patches)


def test_the_figures_follow_from_the_rounds(run, in_process):
    status, out, _ = run("--size=630x500", "--tissue=100%", "--input=file", "--rounds=4", "--json")
    found = json.loads(out)
    assert (status, found["width"], found["height"], found["seeded"]) == (0, 630, 500, False)
    assert [each["name"] for each in found["contenders"]] == ["fastmargin", "Tuned", "Plain"]
    for each in found["contenders"]:
        assert (each["rounds"], each["patches"], each["p99_s"]) == (4, 30, None)
        assert each["median_s"] == pytest.approx(np.median(each["latencies_s"]))
        assert each["patches_per_s"] == pytest.approx(4 * 30 / sum(each["latencies_s"]))
    assert found["contenders"][0]["stages_s"]["read"] > 0


def test_the_table_says_what_its_figures_rest_on(tiny_model, in_process, tmp_path):
    Image.fromarray(fm.duv.synthetic_specimen(400, 470, fill=1)).save(tmp_path / "own.png")
    compared = comparison.compare(tmp_path / "own.png", tiny_model, input="array", seconds=0)
    table = as_table(compared)
    assert "own.png, 470 × 400 px, from host memory" in table
    assert "A 99th percentile needs 100 rounds" in table
    assert "The patch counts differ" in table
    assert "with seeded weights" in as_table(dataclasses.replace(compared, seeded=True))


def test_without_opencv_it_times_fastmargin_and_says_how_to_get_the_peers(
    run, in_process, monkeypatch
):
    monkeypatch.setattr(comparison, "find_spec", lambda name: None)
    status, out, _ = run("--size=400", "--rounds=1")
    assert (status, "Tuned" in out, "pip install 'fastmargin[bench]'" in out) == (0, False, True)


@given(st.lists(st.floats(0, 10), min_size=1, max_size=30), st.integers(1, 20))
def test_the_99th_percentile_is_a_measured_time_or_none(times, repeats):
    latencies = [seconds + n for seconds in times for n in range(repeats)]
    found = trial.percentile_99(latencies)
    assert (found is None) == (len(latencies) < 100)
    if found is not None:
        assert found in latencies
        assert sum(seconds <= found for seconds in latencies) >= 0.99 * len(latencies)


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["--size=100"], "each side must be from 400"),
        (["--size=900000x400"], "each side must be from 400"),
        (["--tissue=10"], "share above 0 and up to 1"),
        (["--rounds=0"], "--rounds: must be"),
        (["--seconds=inf"], "--seconds: must be"),
        (["absent.tif"], "absent.tif: no such file"),
        (["tiny.fmm", "--size=800"], "for a generated slide"),
        (["--precision=fp7"], "--precision: invalid choice"),
    ],
)
def test_a_mistake_is_refused_before_any_work(run, words, cause):
    status, out, err = run(*words)
    assert (status > 0, out, err.count("\n")) == (True, "", 1)
    assert cause in err


@pytest.mark.slow
def test_with_no_model_it_downloads_nothing_and_times_a_fresh_process(monkeypatch):
    names = {"feature_network": "test_resnet", "importance_network": "test_resnet"}
    monkeypatch.setattr(seeded, "NETWORKS", names)
    for fetch in ("hf_hub_download", "try_to_load_from_cache"):
        monkeypatch.setattr(huggingface_hub, fetch, None)
    compared = comparison.compare(
        size=(400, 800), tissue=1, rounds=2, peers=False, precision="fp32"
    )
    ours = compared.contenders[0]
    assert (compared.seeded, ours.patches, ours.rounds) == (True, 2, 2)
    assert ours.cold_start_s > ours.slowest_s
    assert (ours.first_start_s is None) == (compared.device != "cpu")
    assert ours.peak_memory_mb > 100
