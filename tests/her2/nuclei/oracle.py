"""The stardist package, which runs in an interpreter that has TensorFlow.

FASTMARGIN_STARDIST_PYTHON names that interpreter; by default it is this one. This file is also the
script that runs there, so it imports nothing of fastmargin.
"""

import contextlib
import importlib.util
import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np


@contextlib.contextmanager
def stardist_package(model, folder):
    """The package builds its network, takes the model's weights, and saves them in folder/model.

    Gives a function of a request's name and arrays, which returns the answer's arrays.
    """
    import pytest

    python = os.environ.get("FASTMARGIN_STARDIST_PYTHON")
    if not python and not all(map(importlib.util.find_spec, ("tensorflow", "stardist"))):
        pytest.skip("needs tensorflow and stardist, here or in FASTMARGIN_STARDIST_PYTHON")
    command = [python or sys.executable, __file__, str(folder)]
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    ) as peer:

        def ask(request, **arrays):
            np.savez(folder / "question.npz", **arrays)
            print(request, file=peer.stdin, flush=True)
            assert peer.stdout.readline(), "the stardist package failed"
            with np.load(folder / "answer.npz") as answer:
                return dict(answer)

        weights = {name: each.numpy() for name, each in model.network().state_dict().items()}
        order = [*model.network().convolutions()]
        ask("build", order=order, thresholds=[model.probability, model.overlap], **weights)
        yield ask


def _serve(folder):
    replies, sys.stdout = sys.stdout, sys.stderr
    from csbdeep.utils import normalize
    from stardist.models import Config2D, StarDist2D
    from stardist.nms import non_maximum_suppression_inds

    model = StarDist2D(Config2D(n_channel_in=3, grid=(2, 2)), name="model", basedir=folder)

    def build(order, thresholds, **ours):
        weights = []
        for name in order:
            weights += [ours[f"{name}.weight"].transpose(2, 3, 1, 0), ours[f"{name}.bias"]]
        head = weights[-2:]
        weights[-2:] = [each[..., part] for part in np.s_[:1, 1:] for each in head]
        model.keras_model.set_weights(weights)
        model.keras_model.save_weights(str(folder / "model" / "weights_best.h5"))
        model.thresholds = found = dict(zip(("prob", "nms"), thresholds.tolist(), strict=True))
        (folder / "model" / "thresholds.json").write_text(json.dumps(found))
        return {}

    def maps(image):
        probability, rays = model.predict(normalize(image, 1, 99.8))
        return {"probability": probability, "rays": rays}

    def nuclei(image):
        return model.predict_instances(normalize(image, 1, 99.8), return_labels=False)[1]

    def suppress(origins, rays, overlap):
        kept = non_maximum_suppression_inds(rays, origins[:, ::-1], None, overlap, verbose=0)
        return {"kept": kept}

    requests = {each.__name__: each for each in (build, maps, nuclei, suppress)}
    for line in sys.stdin:
        with np.load(folder / "question.npz") as question:
            np.savez(folder / "answer.npz", **requests[line.strip()](**question))
        print("done", file=replies, flush=True)


if __name__ == "__main__":
    _serve(Path(sys.argv[1]))
