"""A StarDist network's function with less work, for the engines."""

import copy
import itertools
from collections.abc import Callable
from typing import TypeAlias, cast

import torch
from torch import Tensor, fx, nn

from fastmargin.networks.stardist import StarDist

# Top, bottom, left and right, in pixels: multiples of the stride.
Margins: TypeAlias = tuple[int, int, int, int]

_STRIPS = 8


class LeanStarDist(nn.Module):
    """Its widest layers run in strips of rows, and it convolves no enlarged map.

    A strip stays in the cache and in the allocator's heap. A tile's whole map would be faulted in,
    page by page, at every call, which takes longer than computing it.
    """

    def __init__(self, network: StarDist) -> None:
        super().__init__()
        architecture = network.architecture
        self.grid, self.strips = architecture.grid, min(_STRIPS, 2**architecture.depth)
        self.stride, self.convs = architecture.stride, architecture.convs
        self.stem_halo = -(-architecture.convs * (self.grid - 1) // self.grid)  # in grid points
        self.stem, self.down, self.middle = network.stem, network.down, network.middle
        self.up = nn.ModuleList(_Rise(cast(nn.Sequential, block)) for block in network.up)
        self.last = nn.Sequential(network.features, network.head)

    def forward(self, maps: Tensor, margins: Margins = (0, 0, 0, 0)) -> Tensor:
        """The output leaves out the margins, which are cut off as soon as they have served."""
        if self.stem:
            maps = self._in_strips(self._stem, maps, self.grid, self.stem_halo)
        skipped = []
        for block in self.down:
            skipped.append(block(maps))
            maps = _pooled(skipped[-1])
        maps, step, held = self.middle(maps), self.stride, None
        for rise in self.up:
            needed = self.convs * step
            coarse = _cut(maps, margins, step, held, needed)
            step, held = step // 2, needed
            maps = rise(coarse, _cut(skipped.pop(), margins, step, None, needed))
        out: Tensor = _cut(self._in_strips(self.last, maps, 1, 1), margins, step, held, 0)
        return out

    def _stem(self, maps: Tensor) -> Tensor:
        for block in self.stem:
            maps = _pooled(block(maps))
        return maps

    def _in_strips(
        self, layers: Callable[[Tensor], Tensor], maps: Tensor, step: int, halo: int
    ) -> Tensor:
        """`layers` give a row for each `step` rows, and reach `halo` of their own."""
        rows, whole = maps.shape[2] // step, None
        edges = [rows * index // self.strips for index in range(self.strips + 1)]
        for start, stop in itertools.pairwise(edges):
            first = _at_least_0(start - halo)
            part = layers(maps[:, :, first * step : (stop + halo) * step])
            whole = _filled(whole, rows, start, part[:, :, start - first : stop - first])
        return cast(Tensor, whole)


class _Rise(nn.Module):
    """On a map that was doubled, 3 × 3 taps meet only 2 × 2 different values."""

    def __init__(self, block: nn.Sequential) -> None:
        super().__init__()
        self.fine, self.rest = copy.deepcopy(cast(nn.Conv2d, block[0])), block[1:]
        coarse, fine = self.fine.weight.detach().chunk(2, 1)
        self.fine.weight = nn.Parameter(fine.contiguous())
        self.coarse = nn.ConvTranspose2d(
            coarse.shape[1], len(coarse), 4, 2, 1, bias=False, device="meta"
        )
        taps = nn.functional.pad(coarse, (1, 1, 1, 1)).unfold(2, 2, 1).unfold(3, 2, 1).sum((4, 5))
        self.coarse.weight = nn.Parameter(taps.flip(2, 3).transpose(0, 1).contiguous())

    def forward(self, maps: Tensor, skipped: Tensor) -> Tensor:
        enlarged = self.coarse(maps)
        out: Tensor = self.rest(self.fine(skipped) + enlarged)
        return out


@fx.wrap
def _pooled(maps: Tensor) -> Tensor:
    """It computes no indices, unlike torch's pool. After a ReLU, floats order as their bits do."""
    bits = maps.view(torch.int16 if maps.element_size() == 2 else torch.int32)
    rows = torch.maximum(bits[:, :, 0::2], bits[:, :, 1::2])
    return torch.maximum(rows[..., 0::2], rows[..., 1::2]).view(maps.dtype)


@fx.wrap
def _at_least_0(value: int) -> int:
    return max(0, value)


@fx.wrap
def _cut(maps: Tensor, margins: Margins, step: int, held: int | None, needed: int) -> Tensor:
    """From at most `held` pixels of each margin to at most `needed`, at `step` pixels a point."""
    top, bottom, left, right = (max(0, min(m, held or m) - needed) // step for m in margins)
    return maps[:, :, top : maps.shape[2] - bottom, left : maps.shape[3] - right]


@fx.wrap
def _filled(whole: Tensor | None, rows: int, start: int, part: Tensor) -> Tensor:
    if whole is None:
        count, channels, _, columns = part.shape
        whole = part.new_empty((count, rows, columns, channels)).permute(0, 3, 1, 2)
    whole[:, :, start : start + part.shape[2]] = part
    return whole
