import json
import runpy
import subprocess
import sys
from pathlib import Path
from unittest import mock

import pytest
from PIL import Image

import fastmargin as fm

EXAMPLES = Path(__file__).resolve().parents[2] / "examples"


@pytest.fixture(scope="module")
def play(tmp_path_factory, specimen):
    """Runs the C++ client on the specimen, with a command for its worker."""
    folder = tmp_path_factory.mktemp("client")
    warnings = "-Wall", "-Wextra", "-Wpedantic", "-Wconversion", "-Wshadow", "-Werror"
    sources = (EXAMPLES / "worker_client").glob("*.cpp")
    subprocess.run(["c++", "-std=c++17", *warnings, *sources, "-o", folder / "client"], check=True)
    specimen.tofile(folder / "slide.rgb")
    words = folder / "client", folder / "slide.rgb", *map(str, specimen.shape[1::-1])
    return lambda worker: subprocess.run([*words, *worker], capture_output=True, text=True)


def test_the_cpp_client_gets_the_librarys_verdict(play, command, specimen, model):
    done = play([*command("worker"), "--precision", "fp32"])
    assert (done.returncode, done.stderr) == (0, "")
    result, expected = (
        json.loads(done.stdout)["result"],
        fm.classify_wsi(specimen, model, precision="fp32"),
    )
    fm.release_engines()
    assert (result["label"], result["score"]) == ("malignant", expected.score)
    assert result["patches"]["probability"] == pytest.approx(expected.patches.probability, abs=1e-4)


@pytest.mark.parametrize(
    "script",
    [
        "exit 1",
        """echo '{"version":1,"event":"ready"}'""",
        """echo '{"version":1,"event":"ready"}'; read _; printf '{"version":1,"id":1,"ok":true'""",
    ],
)
def test_the_cpp_client_takes_the_workers_death_for_an_error(play, script):
    done = play(["sh", "-c", script])
    assert (done.returncode, done.stdout) == (1, "")
    assert "no verdict: the worker has died" in done.stderr


@pytest.mark.parametrize("order", ["raster", "serpentine"])
def test_the_simulator_shows_a_provisional_map_and_then_the_verdict(
    classifier, specimen, tmp_path, capsys, monkeypatch, order
):
    Image.fromarray(specimen).save(tmp_path / "a.bmp")
    monkeypatch.setattr(
        sys, "argv", ["", str(tmp_path / "a.bmp"), "-m=warm", "--rate=100", f"--order={order}"]
    )
    with mock.patch.object(fm, "Classifier") as opened:
        opened.return_value.__enter__.return_value = classifier
        runpy.run_path(str(EXAMPLES / "scanner_simulator.py"), run_name="__main__")
    during, final = capsys.readouterr().out.split("FINAL: all 9 tiles\n")
    drawing = final.split("## malignant")[0]
    assert during.startswith("PROVISIONAL")
    assert "?" not in drawing
    assert drawing.count("##") == classifier.classify(specimen).patches.malignant.sum()
    assert "a.bmp: MALIGNANT" in final
    assert "From the last tile to the verdict: " in final
