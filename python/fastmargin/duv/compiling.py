"""Builds a model's TensorRT engines ahead of use, and finds which engines are faster."""

import torch

from fastmargin.duv.backends import cuda, device_errors
from fastmargin.duv.backends.base import reference_of
from fastmargin.duv.classifier import ModelSource
from fastmargin.duv.model import Model
from fastmargin.engines.engine import Engine
from fastmargin.engines.plan import choose
from fastmargin.engines.race import Trial, race
from fastmargin.networks.backbones import feature_network, importance_network


def compile_engines(
    model: ModelSource, device: str | torch.device = "auto", precision: str = "auto"
) -> tuple[Trial, ...]:
    """Build, check and time both networks on this GPU. Engine "auto" then takes the fastest.

    `precision` is the one that will be asked of `Classifier`. A trial that fails says why.
    """
    loaded = Model.of(model)
    gpu = choose(device, "tensorrt", precision).device  # or it says what is missing
    plan = choose(gpu, "auto", precision, loaded.allowed_arithmetic)
    features, importance = loaded.networks()
    embedder = reference_of(feature_network(features))
    explainer = reference_of(importance_network(importance))
    with device_errors():
        if precision == "auto":  # engine "tensorrt" rechecks close calls on this one
            Engine(embedder, choose(gpu, "tensorrt", "fp32"), None, cuda.EXACT_BATCH)
        return (
            *race(embedder, plan, cuda.GRAPH_SIZES, loaded.calibration),
            *race(explainer, plan.in_fp32(), (1,), None),
        )
