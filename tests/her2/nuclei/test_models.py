import hashlib
import http.server
import json
import shutil
import threading
from pathlib import Path

import h5py
import numpy as np
import pytest

from fastmargin.errors import ModelError, WeightsError
from fastmargin.her2.nuclei import NucleusModel, published
from tests.her2.nuclei.made import seeded_model

NAMES = ["conv2d_9", "conv2d_10", "down_level_0_no_0", "down_level_0_no_1", "middle_0", "middle_2"]
NAMES += ["up_level_0_no_0", "up_level_0_no_2", "features", "prob", "dist"]


@pytest.fixture
def model():
    return seeded_model(depth=1, base=4, features=6, rays=8)


@pytest.fixture
def folder(model, tmp_path):
    """As Keras 2 wrote the published model: names as bytes, and layers without weights too."""
    convs = model.network().requires_grad_(False).convolutions().values()
    layers = [(conv.weight.permute(2, 3, 1, 0).numpy(), conv.bias.numpy()) for conv in convs]
    layers[-1:] = [[each[..., part] for each in layers[-1]] for part in np.s_[:1, 1:]]
    (folder := tmp_path / "he").mkdir()
    with h5py.File(folder / "weights_best.h5", "w") as file:
        file.attrs["layer_names"] = np.array(["input", *NAMES], "S")
        file.create_group("input").attrs["weight_names"] = []
        for name, (kernel, bias) in zip(NAMES, layers, strict=True):
            group, keys = file.create_group(name), [f"{name}/kernel:0", f"{name}/bias:0"]
            group.attrs["weight_names"] = np.array(keys, "S")
            group[keys[0]], group[keys[1]] = kernel, bias
    (folder / "weights_last.h5").write_bytes(b"not the best")
    (folder / "._weights_best.h5").write_bytes(b"left by macOS")
    (folder / "config.json").write_text(json.dumps({"grid": [2, 2], "unet_activation": "relu"}))
    (folder / "thresholds.json").write_text(json.dumps({"prob": 0.55, "nms": 0.25}))
    return folder


def test_a_folder_its_zips_and_its_file_give_one_model(model, folder, tmp_path):
    flat = shutil.make_archive(tmp_path / "flat", "zip", folder)
    nested = shutil.make_archive(tmp_path / "nested", "zip", tmp_path, folder.name)
    for source in (folder, flat, nested, folder / "weights_best.h5"):
        found = NucleusModel.load(source)
        assert (found.architecture, found.weights) == (model.architecture, model.weights)
        assert (found.probability, found.overlap) == (0.55, 0.25)


def test_weights_alone_take_the_published_thresholds_and_say_so(folder, tmp_path, caplog):
    found = NucleusModel.load(shutil.copy(folder / "weights_best.h5", tmp_path))
    assert (found.probability, found.overlap) == (0.6925, 0.3)
    assert "no thresholds.json" in caplog.text


def test_our_own_file_holds_the_whole_model(model, tmp_path):
    model.save(tmp_path / "model.fmm")
    assert NucleusModel.load(tmp_path / "model.fmm") == model


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("config.json", '{"unet_activation": "elu"}', "unet_activation elu"),
        ("config.json", '{"grid": [1, 2]}', "grid"),
        ("thresholds.json", '{"prob": 69, "nms": 0.3}', "from 0 to 1"),
        ("thresholds.json", "{", "damaged"),
        ("weights_best.h5", "", "damaged"),
        ("second_best.h5", "", "could be"),
    ],
)
def test_a_model_that_would_run_wrongly_is_refused(folder, name, content, cause):
    (folder / name).write_text(content)
    with pytest.raises(ModelError, match=cause):
        NucleusModel.load(folder)


def test_a_network_for_grey_images_is_refused(folder):
    with h5py.File(folder / "weights_best.h5", "r+") as file:
        del file[key := "conv2d_9/conv2d_9/kernel:0"]
        file[key] = np.zeros((3, 3, 1, 4))
    with pytest.raises(ModelError, match="RGB"):
        NucleusModel.load(folder)


def test_an_unknown_name_is_refused():
    with pytest.raises(ModelError, match="no such model"):
        NucleusModel.load("2D_versatile_fluo")


@pytest.fixture
def answers(folder, tmp_path, monkeypatch):
    """A server on this machine stands in for the publisher. Each request takes one answer."""
    data = Path(shutil.make_archive(tmp_path / "served", "zip", folder)).read_bytes()
    queue = [(200, data)]

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            status, body = queue.pop()
            self.send_response(status)
            self.end_headers()
            self.wfile.write(body)

    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        monkeypatch.setattr(published, "URL", f"http://127.0.0.1:{server.server_port}/he.zip")
        monkeypatch.setattr(published, "SHA256", hashlib.sha256(data).hexdigest())
        monkeypatch.setenv("FASTMARGIN_CACHE", str(tmp_path / "cache"))
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        yield queue
        server.shutdown()


def test_the_published_model_is_fetched_once_and_again_if_damaged(model, answers):
    answers *= 2
    assert NucleusModel.load().weights == NucleusModel.load().weights == model.weights
    assert len(answers) == 1
    published.published_zip().write_bytes(b"damaged")
    assert NucleusModel.load().name == "2D_versatile_he"
    assert not answers


@pytest.mark.parametrize(("status", "cause"), [(404, "404"), (200, "checksum")])
def test_a_failed_download_says_what_to_do_and_keeps_nothing(answers, tmp_path, status, cause):
    answers.append((status, b"a proxy's page"))
    with pytest.raises(WeightsError, match=f"{cause}.*give that file"):
        NucleusModel.load()
    assert not list((tmp_path / "cache" / "stardist").iterdir())
