"""A timm network under the paper's head, and what is done to tiles on their way into it."""

import math
from typing import Any

import torch
from torch import Tensor, nn

from fastmargin.engines.torch_state import default_modes
from fastmargin.errors import WeightsError
from fastmargin.her2.model import Model
from fastmargin.her2.settings import Settings
from fastmargin.learning.checkpoints import with_weights
from fastmargin.learning.placement import seeded
from fastmargin.networks.backbones import feature_network
from fastmargin.networks.weights import Weights, config

_SHIFT = 0.2  # of the side, each way
_TURN_DEGREES = 0.2  # the paper's value, which Keras takes for degrees


class Features(nn.Module):
    """The last feature maps of a timm network, averaged or flattened."""

    def __init__(self, body: Any, settings: Settings) -> None:
        super().__init__()
        if hasattr(body, "pre_logits"):  # VGG's 120 million weights, which the head replaces
            body.pre_logits = nn.Identity()
        self.body, self.flat = body, settings.head == "flat"

    def forward(self, images: Tensor) -> Tensor:
        maps: Tensor = self.body.forward_features(images)
        return maps.flatten(1) if self.flat else maps.mean((2, 3))


class Network(nn.Module):
    """From normalised tiles to logits."""

    def __init__(self, body: Any, settings: Settings, classes: int) -> None:
        super().__init__()
        self.features = Features(body, settings)
        channels, height, width = _map_shape(body, settings)
        features = channels * height * width if self.features.flat else channels
        self.head = new_head(features, settings, classes)

    def forward(self, images: Tensor) -> Tensor:
        logits: Tensor = self.head(self.features(images))
        return logits


def new_network(weights: Weights, settings: Settings, classes: int, seed: int) -> Network:
    """Pretrained, with a new head. Every layer trains."""
    with seeded(seed):
        return Network(feature_network(weights).module, settings, classes).requires_grad_(True)


@default_modes()
def trained_network(model: Model) -> Network:
    import timm  # a second, which a kept network spares

    name = model.settings.network
    config(name)  # refuses a name that timm would take for a place to load from
    with seeded(0):  # spares the caller's generator
        body = timm.create_model(name, num_classes=0).eval()
        network = Network(body, model.settings, len(model.classes))
    return with_weights(network, model.weights, name)


def mean_and_std(settings: Settings) -> tuple[tuple[float, ...], tuple[float, ...]]:
    found = config(settings.network)
    return tuple(found.mean), tuple(found.std)


def normalize(pixels: Tensor, settings: Settings) -> Tensor:
    """N × side × side × 3, from 0 to 255, on the scale that the network was pretrained on."""
    return on_scale(pixels, *mean_and_std(settings))


def on_scale(pixels: Tensor, *mean_and_std: tuple[float, ...]) -> Tensor:
    mean, std = 255 * torch.tensor(mean_and_std, device=pixels.device)
    scaled: Tensor = (pixels - mean).div_(std)
    return scaled


def augment(pixels: Tensor, labels: Tensor) -> tuple[Tensor, Tensor]:
    """Each tile shifted, turned and flipped at random. Its edge pixels fill what comes in."""
    across, down, turn, flip = 2 * torch.rand(4, len(pixels), device=pixels.device) - 1
    angle, sign = turn * math.radians(_TURN_DEGREES), torch.where(flip < 0, -1.0, 1.0)
    cos, sin = angle.cos(), angle.sin()
    # A side is 2 long in a sampling grid.
    terms = [cos, -sin * sign, 2 * _SHIFT * across, sin, cos * sign, 2 * _SHIFT * down]
    images = pixels.permute(0, 3, 1, 2).float()
    matrices = torch.stack(terms, 1).view(-1, 2, 3)
    grid = nn.functional.affine_grid(matrices, list(images.shape), align_corners=False)
    moved = nn.functional.grid_sample(images, grid, padding_mode="border", align_corners=False)
    return moved.permute(0, 2, 3, 1), labels


def new_head(width: int, settings: Settings, classes: int) -> nn.Sequential:
    if settings.head == "flat":
        return nn.Sequential(_dense(width, classes))
    activation = nn.SiLU if settings.activation == "swish" else nn.ReLU
    layers: list[nn.Module] = []
    for inputs, units in ((width, 1024), (1024, 512)):
        norm = nn.BatchNorm1d(units, eps=1e-3)
        layers += [nn.Dropout(settings.dropout), _dense(inputs, units), activation(), norm]
    layers += [nn.Dropout(settings.dropout), _dense(512, 128), activation(), _dense(128, classes)]
    return nn.Sequential(*layers)


def _dense(inputs: int, units: int) -> nn.Linear:
    """Initialised as Keras does."""
    layer = nn.Linear(inputs, units)
    nn.init.xavier_uniform_(layer.weight)
    nn.init.zeros_(layer.bias)
    return layer


def _map_shape(body: Any, settings: Settings) -> tuple[int, ...]:
    name, side = settings.network, settings.input_px
    blank = torch.zeros(1, 3, side, side)
    try:
        with torch.no_grad():
            maps = body.forward_features(blank)
    except (RuntimeError, AssertionError) as error:
        raise WeightsError(f"{name} does not run on {side} × {side} px: {error}") from error
    if not isinstance(maps, Tensor) or maps.ndim != 4 or maps.shape[1] != body.num_features:
        raise WeightsError(f"{name} does not end in feature maps, as a convolutional network does")
    return tuple(maps.shape[1:])
