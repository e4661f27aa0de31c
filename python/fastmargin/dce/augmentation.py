"""Rotation, flips and noise, each for about half of the examples."""

import torch
from torch import Tensor, nn

_DEGREES = (10, 30)


def augment(images: Tensor, targets: Tensor, noise: float) -> tuple[Tensor, Tensor]:
    """The slices of a sequence move together. Targets that are boxes move with them."""
    count, device = len(images), images.device
    turned, clockwise, across, down, noisy = torch.rand(5, count, device=device) < 0.5
    angle = torch.empty(count, device=device).uniform_(*_DEGREES).deg2rad()
    angle = angle * turned * (1 - 2.0 * clockwise)
    rotation = torch.stack([angle.cos(), -angle.sin(), angle.sin(), angle.cos()], 1)
    # From a place in the result to its source, as (x, y) from -1 to 1.
    source = rotation.view(-1, 2, 2) * (1 - 2.0 * torch.stack([across, down], 1))[:, None]

    planes = images.flatten(1, -3).float()
    grid = nn.functional.affine_grid(nn.functional.pad(source, (0, 1)), list(planes.shape), False)
    planes = nn.functional.grid_sample(planes, grid, padding_mode="border", align_corners=False)
    planes += torch.randn_like(planes) * (noise * noisy)[:, None, None, None]
    if targets.ndim == 2:
        centre = (source.mT @ (targets[:, :2, None] - 0.5))[..., 0] + 0.5
        # That of the ellipse inside the box: its corners would overstate a rounded lesion.
        size = (source.mT * targets[:, None, 2:]).norm(dim=2)
        targets = torch.cat([centre, size], 1)
    return planes.view(images.shape), targets
