"""timm's networks, in float32 on the CPU. It takes a second to import, so only when needed."""

import contextlib
import importlib.metadata
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import safetensors.torch
import torch
from torch import nn

import fastmargin
from fastmargin.errors import WeightsError
from fastmargin.networks.grad_cam import GradCamPlusPlus
from fastmargin.networks.weights import Weights, config

INPUT_SIDE = 224  # of every network that takes any size


@dataclass(frozen=True)
class Network:
    name: str
    module: nn.Module  # takes N × 3 × side × side
    side: int
    mean: tuple[float, float, float]
    std: tuple[float, float, float]


@contextlib.contextmanager
def _on_the_cpu() -> Iterator[None]:
    """A network outlives the call, so the calling thread's modes must not shape it."""
    with torch.inference_mode(False), torch.device("cpu"):
        yield


@_on_the_cpu()
def feature_network(weights: Weights) -> Network:
    """Patches to their pooled features."""
    return _network(weights, _load(weights, with_classifier=False))


@_on_the_cpu()
def importance_network(weights: Weights) -> Network:
    """Overviews to their Grad-CAM++ maps."""
    return _network(weights, GradCamPlusPlus(_load(weights, with_classifier=True), weights.name))


def versions() -> dict[str, str]:
    return {
        "fastmargin": fastmargin.__version__,
        "torch": str(torch.__version__),
        "timm": importlib.metadata.version("timm"),
    }


def _network(weights: Weights, module: nn.Module) -> Network:
    cfg: Any = config(weights.name)
    module = module.eval().requires_grad_(False)
    channels, height, width = cfg.input_size
    if channels != 3 or (cfg.fixed_input_size and height != width):
        raise WeightsError(f"{weights.name} does not take square RGB images")
    side = height if cfg.fixed_input_size else INPUT_SIDE
    return Network(weights.name, module, side, tuple(cfg.mean), tuple(cfg.std))


def _load(weights: Weights, *, with_classifier: bool) -> nn.Module:
    state = _tensors(weights)
    named: Any = config(weights.name).classifier or ()
    heads = (named,) if isinstance(named, str) else tuple(named)  # a distilled network has two
    if with_classifier:
        head = f"{heads[0] if heads else 'classifier'}.weight"
        if head not in state:
            raise WeightsError(f"the weights lack {head}, which {weights.name} needs here")
        classes = len(state[head])
    else:
        prefixes = tuple(f"{head}." for head in heads)
        state = {key: value for key, value in state.items() if not key.startswith(prefixes)}
        classes = 0

    module = _create(weights.name, classes)
    expected = module.state_dict()
    for key in sorted(expected.keys() | state.keys()):
        if key.endswith("num_batches_tracked"):
            state[key] = torch.zeros((), dtype=torch.int64)
        elif key not in state or key not in expected or state[key].shape != expected[key].shape:
            raise WeightsError(f"the weights are not those of a {weights.name}: {key} differs")
    module.load_state_dict(state, assign=True)
    return module


def _create(name: str, classes: int) -> nn.Module:
    import timm

    # On the meta device nothing is initialised, which is quick and spares the caller's generator.
    module: nn.Module
    with contextlib.suppress(RuntimeError), torch.device("meta"):  # some read values as they build
        module = timm.create_model(name, num_classes=classes)
        saved = module.state_dict()
        loose = (value for layer in module.modules() for value in vars(layer).values())
        if all(key in saved for key, _ in module.named_buffers()) and not any(
            isinstance(value, torch.Tensor) for value in loose
        ):
            return module
    with torch.random.fork_rng(devices=[]):  # it computes tensors that no weights file holds
        module = timm.create_model(name, num_classes=classes)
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
