"""The network, and what is done to sub-images on their way into it."""

from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from fastmargin.errors import InputError, WeightsError
from fastmargin.learning.checkpoints import with_weights
from fastmargin.learning.placement import seeded
from fastmargin.networks.backbones import feature_network
from fastmargin.networks.weights import Weights, config
from fastmargin.oct.tissue.model import Model, Normalization
from fastmargin.oct.tissue.settings import CHANNELS, CLASSES, Settings

_PERCENTILES = (1, 99)


def new_network(weights: Weights, settings: Settings, seed: int) -> nn.Module:
    """Pretrained, with its first filters adapted to the channels, and a new last layer."""
    from timm.models import adapt_input_conv

    with seeded(seed):
        network = _create(settings)
    state = feature_network(weights).module.state_dict()
    first = f"{config(settings.network).first_conv}.weight"
    state[first] = adapt_input_conv(channel_count(settings), state[first])
    network.load_state_dict(network.state_dict() | state)
    return network


def trained_network(model: Model) -> Any:
    with torch.device("meta"):
        network = _create(model.settings)
    return with_weights(network, model.weights, model.settings.network)


def channel_count(settings: Settings) -> int:
    channels = CHANNELS[settings.inputs]
    return int(channels.stop - channels.start)


def fit_normalization(pixels: NDArray[np.float16]) -> Normalization:
    """From sub-images × channels × px × px."""
    ranges = []
    for channel in pixels.swapaxes(0, 1):
        values = channel[np.isfinite(channel)].astype(np.float32)
        ranges.append(np.percentile(values, _PERCENTILES, overwrite_input=True).tolist())
    low, high = zip(*ranges, strict=True)
    if any(a == b for a, b in ranges):
        raise InputError("the training sub-images are of one even value, so nothing can be learnt")
    return Normalization(low, high)


def network_input(pixels: Tensor, normalization: Normalization, side: int) -> Tensor:
    """Clipped, scaled to 0..1 and resized. A pixel with no value is 0."""
    ends = [normalization.low, normalization.high]
    low, high = torch.tensor(ends, dtype=torch.float32, device=pixels.device)[..., None, None]
    scaled = (pixels - low).div_(high - low).clamp_(0, 1).nan_to_num_(0)
    resized: Tensor = nn.functional.interpolate(scaled, side, mode="bilinear")
    return resized


def augment(pixels: Tensor, labels: Tensor) -> tuple[Tensor, Tensor]:
    """Of sub-images × depths × channels × px × px, one depth each, turned and flipped at random."""
    count, depths = pixels.shape[:2]
    depth = torch.randint(depths, (count,), device=pixels.device)
    pixels = pixels[torch.arange(count, device=pixels.device), depth]
    # Three independent mirrorings give each of a square's eight symmetries equally often.
    across, down, diagonal = torch.rand(3, count, 1, 1, 1, device=pixels.device) < 0.5
    pixels = torch.where(across, pixels.flip(-1), pixels)
    pixels = torch.where(down, pixels.flip(-2), pixels)
    return torch.where(diagonal, pixels.mT, pixels), labels


def _create(settings: Settings) -> nn.Module:
    import timm  # a second, which a kept network spares

    config(settings.network)  # refuses a name that timm would take for a place to load from
    network = timm.create_model(
        settings.network, in_chans=channel_count(settings), num_classes=len(CLASSES)
    )
    if not isinstance(network, timm.models.ResNet):
        raise WeightsError(f"{settings.network} is not one of timm's ResNets")
    return network
