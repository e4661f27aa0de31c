"""StarDist's loss and schedule, on the shared loop."""

import functools
import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn

from fastmargin.her2.nuclei import targets
from fastmargin.her2.nuclei.masks import Masked
from fastmargin.her2.nuclei.settings import Schedule
from fastmargin.learning import loop
from fastmargin.learning.trainer import Trainer
from fastmargin.networks.stardist import StarDist

_RAY_WEIGHT = 0.2
# The first guesses: few points lie deep in a nucleus, and nuclei are some 20 px across.
_FIRST_LOGIT, _FIRST_RAY_PX = -2.0, 10.0


def star_loss(output: Tensor, wanted: Tensor) -> Tensor:
    """Cross-entropy of the depth, and the rays' absolute error weighted by the depth."""
    depth = wanted[:, 0]
    entropy = nn.functional.binary_cross_entropy_with_logits(output[:, 0], depth)
    error = (output[:, 1:] - wanted[:, 1:]).abs().mean(1)
    return entropy + _RAY_WEIGHT * (error * depth).sum() / depth.sum().clamp(min=1)


def initialize(network: StarDist) -> None:
    with torch.no_grad():
        for conv in network.convolutions().values():
            assert conv.bias is not None
            conv.bias.zero_()
            if conv is network.head:
                conv.bias[0], conv.bias[1:] = _FIRST_LOGIT, _FIRST_RAY_PX
            else:
                nn.init.kaiming_normal_(conv.weight, nonlinearity="relu")


def fit(
    trainer: Trainer,
    network: StarDist,
    training: Sequence[Masked],
    validation: Sequence[Masked],
    schedule: Schedule,
) -> loop.Curves:
    recipe = loop.Recipe(
        loss=star_loss,
        optimizer=functools.partial(torch.optim.Adam, lr=schedule.learning_rate, fused=True),
        epochs=schedule.epochs,
        batch_size=schedule.batch_size,
        schedule=lambda curves: (1 + math.cos(math.pi * curves.epochs / schedule.epochs)) / 2,
        augment=targets.augmented,
        prepare=targets.cropped,
        seed=schedule.seed,
    )
    taught, stopping = (
        targets.patches_of(images, schedule.crop_px, network.architecture)
        for images in (training, validation)
    )
    return trainer.fit(network, (taught, stopping), recipe, schedule, "training")
