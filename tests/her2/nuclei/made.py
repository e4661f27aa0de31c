"""Synthetic images of discs, and models that need no training."""

import functools

import numpy as np
import torch

from fastmargin.her2.nuclei import NucleusModel
from fastmargin.her2.nuclei.fitting import initialize
from fastmargin.learning.placement import seeded
from fastmargin.networks.stardist import Architecture, StarDist

RADIUS = 6


def discs(height, width, seed=0):
    """Dark discs on pink, well apart: the image, its labels, and their centres as x and y."""
    rng = np.random.default_rng(seed)
    y, x = np.mgrid[16 : height - 14 : 28, 16 : width - 14 : 28].reshape(2, -1)
    centres = np.stack([x, y], 1) + 2 * rng.integers(-2, 3, (len(x), 2))
    labels, (rows, columns) = np.zeros((height, width), np.uint16), np.ogrid[:height, :width]
    for number, (x, y) in enumerate(centres, 1):
        labels[np.hypot(columns - x, rows - y) <= RADIUS] = number
    image = np.where(labels[..., None], (70, 40, 110), (235, 190, 215))
    return (image + rng.integers(-4, 5, image.shape)).astype(np.uint8), labels, centres + 0.5


@functools.cache
def dark_disc_model():
    """Its probability is the darkness of a blurred image, and every ray is `RADIUS` long."""
    network = StarDist(Architecture(depth=1, base=1, features=1)).requires_grad_(False)
    for parameter in network.parameters():
        parameter.zero_()
    darkness, blur = network.stem[0][0], network.stem[0][2]
    darkness.weight[0, 1, 1, 1], darkness.bias[0] = -1, 0.75
    blur.weight[0, 0, :2, :2] = 1 / 3
    for conv in (network.down[0][0], network.down[0][2], network.features[0]):
        conv.weight[0, 0] = 1 / 9
    network.up[0][0].weight[0, 1, 1, 1] = network.up[0][2].weight[0, 0, 1, 1] = 1
    network.head.weight[0], network.head.bias[0], network.head.bias[1:] = 8, -4.5, RADIUS + 0.5
    return NucleusModel.of_network("dark discs", network, 0.5, 0.3)


@functools.cache
def seeded_model(**architecture):
    """Random weights, under which every layer counts and the rays vary."""
    with seeded(0), torch.no_grad():
        initialize(network := StarDist(Architecture(**architecture)))
        for conv in network.convolutions().values():
            conv.bias += 0.05 * torch.randn_like(conv.bias)
        output = network(torch.rand(1, 3, 64, 64))
        gain = 1 / output.std((0, 2, 3))
        network.head.weight *= gain[:, None, None, None]
        network.head.bias.copy_((network.head.bias - output.mean((0, 2, 3))) * gain)
        network.head.bias[1:] += 9
    return NucleusModel.of_network("seeded", network, 0.6, 0.3)
