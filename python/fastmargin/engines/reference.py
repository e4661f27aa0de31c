"""A plain network, and what it gives in fp32 on the CPU. Every engine is checked against that."""

import contextlib
import copy
import functools
import hashlib
from collections.abc import Callable, Sequence

import numpy as np
import torch
from torch import Tensor, nn

from fastmargin import ops
from fastmargin.engines.torch_state import exact_float32
from fastmargin.errors import DeviceError


class Reference:
    """An evaluation-mode fp32 module on the CPU, from N × channels × side × side to one tensor.

    It has a channel for each value of `mean` and `std`, which are on the scale where white is 1.
    Engines leave the module as it is, and may share its weights.
    """

    def __init__(
        self,
        name: str,
        module: nn.Module,
        side: int,
        mean: Sequence[float],
        std: Sequence[float],
    ) -> None:
        self.name, self.module, self.side = name, module, side
        self.mean, self.std = tuple(mean), tuple(std)
        self.probe = _noise(side, self.mean, self.std)
        try:
            self.expected = run(module, self.probe)
        except (RuntimeError, AssertionError) as error:
            raise DeviceError(f"{name} does not run on {side} × {side} px: {error}") from error

    def clone(self) -> nn.Module:
        """A module to convert or rewrite. Its tensors share this one's memory."""
        shared: dict[int, Tensor] = {id(b): b for b in self.module.buffers()}
        shared |= {id(p): nn.Parameter(p.data, False) for p in self.module.parameters()}
        return copy.deepcopy(self.module, shared)

    @functools.cached_property
    def digest(self) -> str:
        """A SHA-256 of its layers and weights."""
        digest = hashlib.sha256(f"{self.name} {self.module}".encode())
        for tensor in self.module.state_dict().values():
            digest.update(tensor.contiguous().numpy())
        return digest.hexdigest()

    def weight_count(self) -> int:
        return sum(weight.numel() for weight in self.module.parameters())

    def largest_map(self) -> int:
        """The most values that a layer gives for one image."""
        sizes: list[int] = []

        def note(layer: nn.Module, inputs: object, output: object) -> None:
            if isinstance(output, Tensor):
                sizes.append(output.numel())

        with contextlib.ExitStack() as hooks:
            for layer in self.module.modules():
                hooks.enter_context(layer.register_forward_hook(note))
            run(self.module, self.probe[:1])
        return max(sizes)


def run(module: Callable[..., Tensor], images: Tensor, *arguments: object) -> Tensor:
    """On channels-last images, whatever rounding the host program has asked of torch."""
    kind = images.device.type
    with torch.no_grad(), torch.autocast(kind, enabled=False), exact_float32[kind]():
        return module(images.permute(0, 3, 1, 2), *arguments).float()


def _noise(side: int, mean: tuple[float, ...], std: tuple[float, ...]) -> Tensor:
    """Two images, which see it at a coarse and a fine scale."""
    noise = np.random.default_rng(0).integers(0, 256, (64, 64, 3), dtype=np.uint8)
    boxes = [(0, 0, 12, 12), (0, 0, 64, 64)]
    rgb = ops.gather_patches(noise, boxes, side, mean=(0, 0, 0), std=(1, 1, 1))
    images = (rgb[..., np.arange(len(mean)) % 3] - mean) / std
    return torch.from_numpy(np.ascontiguousarray(images, np.float32))
