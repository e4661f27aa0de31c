"""How a Classifier behaves inside someone else's process."""

import logging
import os
import signal
import subprocess
import sys
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import tifffile
import torch

import fastmargin as fm
from fastmargin.cli import main
from fastmargin.engines.engine import Engine
from fastmargin.io.slides.mosaic import Mosaic
from tests.results import assert_same

IMAGE = fm.duv.synthetic_specimen(1500, 1500, tumour=0.5, fill=1, seed=80)  # 225 tiny patches


@pytest.fixture
def tiny(tiny_model):
    with fm.Classifier(tiny_model, "cpu", threads=2) as classifier:
        yield classifier


def before_each_call(monkeypatch, owner, name, action):
    original = getattr(owner, name)
    monkeypatch.setattr(owner, name, lambda *a: (action(), original(*a))[1])


def test_decoding_and_the_network_share_the_threads_given(tiny, tmp_path, monkeypatch):
    tifffile.imwrite(tmp_path / "tiled.tif", IMAGE, tile=(256, 256), compression="zlib")
    used = set()
    for owner, name in ((Engine, "__call__"), (Mosaic, "_paste")):
        before_each_call(monkeypatch, owner, name, lambda: used.add(threading.current_thread()))
    assert_same(tiny.classify(tmp_path / "tiled.tif"), tiny.classify(IMAGE))
    assert len(used) == 2


def test_other_threads_run_during_a_kernel():
    """With switching all but off, another thread runs only where the GIL is released."""
    image, go, ran = np.zeros((20_000, 20_000, 3), np.uint8), threading.Event(), []
    other = threading.Thread(target=lambda: go.wait() and ran.append(True))
    other.start()
    totals, interval = fm.ops.scan(image[:300, :300]), sys.getswitchinterval()
    totals = type(totals).blank(image.shape[:2], image)
    sys.setswitchinterval(100)
    try:
        go.set()
        totals.add(image, threads=1)
        assert ran
    finally:
        sys.setswitchinterval(interval)
        other.join()


def test_ctrl_c_drops_the_rest_of_the_work_and_does_no_harm(tiny, monkeypatch, request):
    # A shell's background jobs start with it ignored.
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, before))
    expected, batches = tiny.classify(IMAGE), []

    def interrupt_once():
        batches.append(None)
        if len(batches) == 5:
            os.kill(os.getpid(), signal.SIGINT)

    before_each_call(monkeypatch, Engine, "__call__", interrupt_once)
    with pytest.raises(KeyboardInterrupt):
        tiny.classify(IMAGE)
    assert len(batches) < 20  # of 60
    assert_same(tiny.classify(IMAGE), expected)


def test_closing_cancels_a_call_on_another_thread(tiny, monkeypatch):
    started = threading.Event()
    before_each_call(monkeypatch, Engine, "__call__", started.set)
    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(tiny.classify, np.tile(IMAGE, (4, 4, 1)))
        started.wait()
        tiny.close()
        assert isinstance(running.exception(), fm.CancelledError)


def test_closing_from_a_signal_handler_cancels_the_call(tiny, monkeypatch):
    before_each_call(monkeypatch, Engine, "new_input", tiny.close)  # as if the signal came here
    with pytest.raises(fm.CancelledError):
        tiny.classify(IMAGE)


def test_closing_frees_the_networks(tiny, monkeypatch):
    engines, run = weakref.WeakSet(), Engine.__call__
    monkeypatch.setattr(Engine, "__call__", lambda e, x: engines.add(e._run) or run(e, x))
    scan = tiny.start_scan(1500, 1500)
    scan.add_tile(IMAGE, 0, 0)
    scan.finish()
    assert len(engines) == 2
    tiny.close()
    assert not engines


def test_running_out_of_memory_is_an_error_that_does_no_harm(tiny, monkeypatch):
    expected = tiny.classify(IMAGE)
    for allocate in (lambda: torch.empty(2**50), lambda: np.empty(2**50)):
        with monkeypatch.context() as patch:
            before_each_call(patch, Engine, "__call__", allocate)
            with pytest.raises(fm.DeviceError, match="out of memory"):
                tiny.classify(IMAGE)
        assert_same(tiny.classify(IMAGE), expected)


def test_it_logs_and_never_prints(tiny_model, caplog, capfd):
    with caplog.at_level(logging.DEBUG, "fastmargin"), fm.Classifier(tiny_model) as classifier:
        label = classifier.classify(IMAGE).label
    assert "ready on" in caplog.text
    assert f"{label}, from 225 patches" in caplog.text
    assert capfd.readouterr() == ("", "")


def test_a_packed_model_runs_with_no_network_and_no_cache(model_path, cohort, tmp_path):
    assert main(["pack", "-m", str(model_path), "-o", str(tmp_path / "packed.fmm")]) == 0
    assert len(fm.Model.load(tmp_path / "packed.fmm").weights) == 2
    isolated = ["unshare", "--map-root-user", "--net"]
    if sys.platform != "linux" or subprocess.run([*isolated, "true"]).returncode:
        pytest.skip("needs a network namespace")

    def classify(model):
        slide = cohort.parent / "synthetic-malignant-1.jpg"
        command = [*isolated, sys.executable, "-m", "fastmargin", "classify", slide, "-m", model]
        cache = {"HF_HOME": str(tmp_path / "empty"), "HF_HUB_CACHE": str(tmp_path / "empty")}
        cache["FASTMARGIN_CACHE"] = str(tmp_path / f"empty for {model.stem}")
        return subprocess.run(command, env=os.environ | cache, capture_output=True, text=True)

    packed = classify(tmp_path / "packed.fmm")
    assert (packed.returncode, packed.stderr) == (0, "")
    assert "MALIGNANT" in packed.stdout
    (line,) = classify(model_path).stderr.splitlines()
    assert "cannot download the weights" in line
    assert (
        fm.Model.load(tmp_path / "packed.fmm").fingerprint == fm.Model.load(model_path).fingerprint
    )
