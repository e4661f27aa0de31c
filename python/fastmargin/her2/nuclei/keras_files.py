"""Models as the stardist package saves them: a folder, its zip, or the Keras .h5 file alone."""

import io
import json
import logging
import re
import zipfile
import zlib
from pathlib import Path
from typing import Any

import numpy as np
import torch

from fastmargin._extras import needs_extra
from fastmargin.errors import ModelError
from fastmargin.her2.nuclei.settings import PUBLISHED
from fastmargin.networks.stardist import Architecture, StarDist

logger = logging.getLogger(__name__)

MAX_BYTES = 2**30  # of each file, unpacked
PUBLISHED_THRESHOLDS = 0.6925, 0.3
_SETTINGS = ("config.json", "thresholds.json")
_WEIGHTS = re.compile(r"[^.].*\.(h5|hdf5)", re.IGNORECASE)
# What the weights' shapes do not show.
_ASSUMED = {"unet_activation": "relu", "unet_last_activation": "relu", "unet_pool": [2, 2]}

Layers = dict[str, list[Any]]  # each one's kernel and bias, as datasets


def read_keras(path: Path) -> tuple[StarDist, float, float]:
    """The network, and its thresholds of probability and overlap."""
    with needs_extra("her2", "reading the stardist package's models"):
        import h5py
    try:
        weights, config, thresholds = _files(path)
        with h5py.File(io.BytesIO(weights)) as file:
            network = _network(_layers(file.get("model_weights", file)))
        _check(json.loads(config or b"{}"), network.architecture)
        if thresholds is None:
            logger.warning("%s has no thresholds.json; using those of %s", path, PUBLISHED)
            return network, *PUBLISHED_THRESHOLDS
        found = json.loads(thresholds)
        return network, float(found["prob"]), float(found["nms"])
    except ModelError as error:
        raise ModelError(f"{path}: {error}") from error
    except (
        AttributeError,
        EOFError,
        LookupError,
        OSError,
        RuntimeError,
        TypeError,
        ValueError,
        zipfile.BadZipFile,
        zlib.error,
    ) as error:
        raise ModelError(f"{path}: damaged, or not a StarDist model ({error})") from error


def _files(path: Path) -> tuple[bytes, bytes | None, bytes | None]:
    if not path.is_dir() and zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as archive:
            entries = {Path(entry.filename): entry for entry in archive.infolist()}
            chosen = _best(list(entries))
            wanted = [entries.get(each) for each in (chosen, *map(chosen.with_name, _SETTINGS))]
            _check_size(max(entry.file_size for entry in wanted if entry))
            weights, config, thresholds = (archive.read(e) if e else None for e in wanted)
    else:
        chosen = _best([*path.glob("*")]) if path.is_dir() else path
        files = [chosen, *map(chosen.with_name, _SETTINGS)]
        _check_size(max(file.stat().st_size for file in files if file.exists()))
        weights, config, thresholds = (f.read_bytes() if f.exists() else None for f in files)
    return weights or b"", config, thresholds


def _best(files: list[Path]) -> Path:
    found = sorted(file for file in files if _WEIGHTS.fullmatch(file.name))
    found = [file for file in found if "best" in file.name] or found
    if not found:
        raise ModelError("it holds no .h5 file of weights; a TensorFlow export cannot be read")
    if len(found) > 1:
        raise ModelError(f"the weights could be {found[0]} or {found[1]}; give one of those files")
    return found[0]


def _check_size(size: int) -> None:
    if size > MAX_BYTES:
        raise ModelError(f"a model's files may take at most {MAX_BYTES // 2**30} GiB each")


def _layers(group: Any) -> Layers:
    """Those with weights, in the order in which they run."""
    if "layer_names" not in group.attrs:
        raise ModelError("it names no layers; save it as stardist does, under a name like best.h5")

    def names(owner: Any, key: str) -> list[str]:
        return [each.decode() if isinstance(each, bytes) else each for each in owner.attrs[key]]

    layers = {
        layer: [group[layer][name] for name in names(group[layer], "weight_names")]
        for layer in names(group, "layer_names")
    }
    return {name: weights for name, weights in layers.items() if weights}


def _network(layers: Layers) -> StarDist:
    def count(pattern: str) -> int:
        return sum(bool(re.fullmatch(pattern, name)) for name in layers)

    if not {"features", "prob", "dist"} <= layers.keys() or "prob_class" in layers:
        raise ModelError("this is not a StarDist network of one class, with a features layer")
    if (first := next(iter(layers.values()))[0].shape)[:-1] != (3, 3, 3):
        raise ModelError(f"this is not a 2-D network for RGB images: its first kernel is {first}")
    convs = count(r".*down_level_0_no_\d+")
    architecture = Architecture(
        rays=layers["dist"][0].shape[-1],
        grid=2 ** (count(r"conv2d(_\d+)?") // max(1, convs)),
        depth=count(r".*down_level_\d+_no_0"),
        base=first[-1],
        convs=convs,
        features=layers["features"][0].shape[-1],
    )
    with torch.device("meta"):
        network = StarDist(architecture)
    # Our head is their two, one after the other.
    sources = [[name] for name in layers if name not in ("prob", "dist")] + [["prob", "dist"]]
    ours = network.convolutions()
    if len(sources) != len(ours):
        raise ModelError("it has layers that StarDist's plain U-Net lacks, such as batch norm")
    state = {}
    for (name, conv), theirs in zip(ours.items(), sources, strict=True):
        kernel, bias = (
            torch.from_numpy(np.concatenate([layers[t][i] for t in theirs], -1, dtype=np.float32))
            for i in range(2)
        )
        state[f"{name}.weight"], state[f"{name}.bias"] = kernel.permute(3, 2, 0, 1), bias
        if state[f"{name}.weight"].shape != conv.weight.shape:
            raise ModelError(f"the layer {theirs[0]} has not the shape of StarDist's plain U-Net")
    network.load_state_dict(state, assign=True)
    return network


def _check(config: dict[str, Any], architecture: Architecture) -> None:
    for key, wanted in (_ASSUMED | {"grid": [architecture.grid] * 2}).items():
        if config.get(key, wanted) != wanted:
            raise ModelError(f"config.json has {key} {config[key]}, and only {wanted} can be run")
