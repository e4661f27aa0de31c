"""StarDist's U-Net: for each point of a grid, a nucleus's probability and its rays' lengths."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn

from fastmargin.errors import ModelError

_RANGES = {
    "rays": range(4, 129),
    "grid": (1, 2, 4),
    "depth": range(1, 5),
    "base": range(1, 129),
    "convs": range(1, 5),
    "features": range(1, 513),
}


@dataclass(frozen=True)
class Architecture:
    """By default that of 2D_versatile_he."""

    rays: int = 32
    grid: int = 2  # pixels between outputs
    depth: int = 3
    base: int = 32  # channels of the first level
    convs: int = 2  # in each block
    features: int = 128

    def __post_init__(self) -> None:
        for name, allowed in _RANGES.items():
            if type(value := getattr(self, name)) is not int or value not in allowed:
                raise ModelError(f"a StarDist network cannot have {name} {value!r}")

    @property
    def stride(self) -> int:
        """Of the deepest level. An input's sides are multiples of it."""
        return self.grid << self.depth

    @property
    def halo(self) -> int:
        """A multiple of `stride`. A cut on the stride changes no output further from it."""
        cells = 0  # that the cut has changed, at the level in hand
        for _ in range(self.stride.bit_length() - 1):
            cells = -(-(cells + self.convs) // 2)
        cells += self.convs
        for _ in range(self.depth):
            cells = 2 * cells + self.convs
        return -(-(cells + 1) * self.grid // self.stride) * self.stride


class StarDist(nn.Module):
    """N × 3 × H × W to N × (1 + rays) × H/grid × W/grid: a logit, then lengths in pixels.

    Its convolutions are registered in the order in which they run.
    """

    def __init__(self, architecture: Architecture) -> None:
        super().__init__()
        self.architecture = architecture
        base, depth, convs = architecture.base, architecture.depth, architecture.convs

        def block(first: int, middle: int, last: int, count: int = convs) -> nn.Sequential:
            widths = [first, *[middle] * (count - 1), last]
            layers: list[nn.Module] = []
            for index in range(count):
                layers += [nn.Conv2d(widths[index], widths[index + 1], 3, padding=1), nn.ReLU()]
            return nn.Sequential(*layers)

        self.stem, self.down, width = nn.ModuleList(), nn.ModuleList(), 3
        for _ in range(architecture.grid.bit_length() - 1):
            self.stem.append(block(width, base, base))
            width = base
        for level in range(depth):
            self.down.append(block(width, base << level, base << level))
            width = base << level
        self.middle = block(width, base << depth, width)
        self.up = nn.ModuleList(
            block(2 * base << level, base << level, base << max(0, level - 1))
            for level in reversed(range(depth))
        )
        self.features = block(base, base, architecture.features, 1)
        self.head = nn.Conv2d(architecture.features, 1 + architecture.rays, 1)
        self.pool = nn.MaxPool2d(2)
        self.enlarge = nn.Upsample(scale_factor=2)

    def forward(self, maps: Tensor) -> Tensor:
        for block in self.stem:
            maps = self.pool(block(maps))
        skipped = []
        for block in self.down:
            skipped.append(block(maps))
            maps = self.pool(skipped[-1])
        maps = self.middle(maps)
        for block in self.up:
            maps = block(torch.cat([self.enlarge(maps), skipped.pop()], 1))
        out: Tensor = self.head(self.features(maps))
        return out

    def convolutions(self) -> dict[str, nn.Conv2d]:
        return {name: each for name, each in self.named_modules() if isinstance(each, nn.Conv2d)}
