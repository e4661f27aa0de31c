"""timm's networks, in float32 on the CPU, ready for an engine."""

from dataclasses import dataclass
from typing import Any

import safetensors.torch
import timm
import torch
from torch import nn

from fastmargin.errors import WeightsError
from fastmargin.networks.grad_cam import GradCamPlusPlus
from fastmargin.networks.weights import Weights, config

INPUT_SIDE = 224


@dataclass(frozen=True)
class Network:
    name: str
    module: nn.Module  # takes N × 3 × side × side
    side: int
    mean: tuple[float, float, float]
    std: tuple[float, float, float]


def feature_network(weights: Weights) -> Network:
    """Patches to their pooled features."""
    return _network(weights, _load(weights, with_classifier=False))


def importance_network(weights: Weights) -> Network:
    """Overviews to their Grad-CAM++ maps."""
    return _network(weights, GradCamPlusPlus(_load(weights, with_classifier=True), weights.name))


def _network(weights: Weights, module: nn.Module) -> Network:
    cfg: Any = config(weights.name)
    module = module.eval().requires_grad_(False)
    return Network(weights.name, module, INPUT_SIDE, tuple(cfg.mean), tuple(cfg.std))


def _load(weights: Weights, *, with_classifier: bool) -> nn.Module:
    state = _tensors(weights)
    head = config(weights.name).classifier
    if with_classifier:
        if f"{head}.weight" not in state:
            raise WeightsError(f"the weights lack {head}.weight, which {weights.name} needs here")
        classes = len(state[f"{head}.weight"])
    else:
        state = {key: value for key, value in state.items() if not key.startswith(f"{head}.")}
        classes = 0

    # On the meta device nothing is initialised, which is quick and spares the caller's generator.
    with torch.device("meta"):
        module: nn.Module = timm.create_model(weights.name, num_classes=classes)
    expected = module.state_dict()
    if any(name not in expected for name, _ in module.named_buffers()):
        with torch.random.fork_rng(devices=[]):  # it computes buffers that no weights file holds
            module = timm.create_model(weights.name, num_classes=classes)

    for key in sorted(expected.keys() | state.keys()):
        if key.endswith("num_batches_tracked"):
            state[key] = torch.zeros((), dtype=torch.int64)
        elif key not in state or key not in expected or state[key].shape != expected[key].shape:
            raise WeightsError(f"the weights are not those of a {weights.name}: {key} differs")
    module.load_state_dict(state, assign=True)
    return module


def _tensors(weights: Weights) -> dict[str, torch.Tensor]:
    try:
        state = safetensors.torch.load(weights.data)
    except safetensors.SafetensorError as error:
        raise WeightsError(
            f"the weights for {weights.name} are not a whole safetensors file ({error}). A .pth "
            "file is a pickle and is never read: convert it with safetensors.torch.save_file"
        ) from error
    for key, value in state.items():
        if value.is_floating_point():
            state[key] = value.float()
            if not state[key].sum().isfinite():
                raise WeightsError(f"the weights for {weights.name} are not finite in {key}")
    return state
