"""Networks with seeded weights. They prove arithmetic, and nothing about tissue."""

import safetensors.torch
import timm
import torch

from fastmargin.engines.reference import Reference


def seeded_network(name, **options):
    """Its batch norms have seen data, so activations keep their scale and folding is tested."""
    with torch.random.fork_rng(devices=[]), torch.no_grad():
        torch.manual_seed(0)
        network = timm.create_model(name, **options)
        for norm in network.modules():
            if isinstance(norm, torch.nn.BatchNorm2d):
                norm.momentum = 1
                norm.weight.uniform_(0.3, 0.7)
                norm.bias.normal_(0.3, 0.1)
        coarse = torch.randn(4, 3, 20, 20)
        network.train()(torch.nn.functional.interpolate(coarse, (224, 224), mode="bilinear"))
    return network.eval()


def write_seeded_weights(name, folder):
    path = folder / f"{name}.safetensors"
    safetensors.torch.save_file(seeded_network(name).state_dict(), path)
    return path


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
