"""`classify_wsi`, and the engines that it keeps warm between calls."""

import functools
import os
import threading
from collections import OrderedDict
from pathlib import Path

import torch

from fastmargin.duv.classifier import Classifier, Image, ModelSource
from fastmargin.duv.model import Model
from fastmargin.duv.result import Result
from fastmargin.engines.plan import Plan, choose
from fastmargin.engines.torch_state import thread_count
from fastmargin.io.slides.channels import ChannelChoice
from fastmargin.ops.images import ChannelOrder
from fastmargin.ops.memory import return_freed_memory

MAX_WARM = 3

_warm: OrderedDict[tuple[str, Plan, str, int], Classifier] = OrderedDict()
_lock = threading.Lock()
_inherited: list[Classifier] = []  # a forked child must not free its parent's CUDA graphs


def classify_wsi(
    image: Image,
    model: ModelSource = None,
    device: str | torch.device = "auto",
    precision: str = "auto",
    engine: str = "auto",
    *,
    threads: int | None = None,
    channel_order: ChannelOrder = "rgb",
    pixel_size_um: float | None = None,
    channels: ChannelChoice | None = None,
) -> Result:
    """Say whether a whole-surface image shows cancer.

    The arguments are those of `Classifier` and `Classifier.classify`. The first call with a model
    takes seconds to build its engines; the three last used stay warm until `release_engines`.
    """
    classifier = _classifier(_model(model), device, engine, precision, thread_count(threads))
    return classifier.classify(
        image, channel_order=channel_order, pixel_size_um=pixel_size_um, channels=channels
    )


def release_engines() -> None:
    """Free the engines that `classify_wsi` keeps."""
    with _lock:
        _warm.clear()  # not closed: another thread may still be using one
        _load.cache_clear()
    return_freed_memory()


def _classifier(
    model: Model, device: str | torch.device, engine: str, precision: str, threads: int
) -> Classifier:
    plan = choose(device, engine, precision)
    key = model.fingerprint, plan, precision, threads
    with _lock:
        if key not in _warm:
            _warm[key] = Classifier(model, plan.device, precision, engine, threads=threads)
            if len(_warm) > MAX_WARM:
                _warm.popitem(last=False)
        _warm.move_to_end(key)
        return _warm[key]


def _model(source: ModelSource) -> Model:
    if not isinstance(source, str | os.PathLike):
        return Model.of(source)
    try:
        stat = Path(source).stat()
    except (OSError, ValueError):
        return Model.load(source)  # which names the cause
    identity = stat.st_dev, stat.st_ino, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns
    return _load(os.fspath(source), identity)


@functools.lru_cache(MAX_WARM)
def _load(path: str, identity: tuple[int, ...]) -> Model:
    return Model.load(path)


def _forget_after_fork() -> None:
    global _lock
    _lock = threading.Lock()
    _inherited.extend(_warm.values())
    _warm.clear()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_after_fork)
