"""Networks with seeded weights. They prove arithmetic, and nothing about tissue."""

import torch

from fastmargin.bench.seeded import seeded_network
from fastmargin.engines.reference import Reference


def reference_of(module, side):
    return Reference("net", module, side, (0.5,) * 3, (0.25,) * 3)


def smooth_images(count, side):
    """Channels last, and within the range of pixels that `reference_of` states."""
    coarse = torch.randn(count, 3, 20, 20, generator=torch.Generator().manual_seed(1))
    images = torch.nn.functional.interpolate(coarse, (side, side), mode="bilinear")
    return images.clamp(-2, 2).permute(0, 2, 3, 1).contiguous()


def small_resnet():
    """Plain blocks, so that nearly all of it stays in 8 bits."""
    return seeded_network("resnet18", num_classes=0, layers=(1, 1, 1, 1), channels=(16, 16, 32, 32))
