"""One network on one device, in one precision."""

import contextlib
from collections.abc import Callable, Iterator

import numpy as np
import torch
from torch import Tensor, nn

from fastmargin import ops
from fastmargin.engines import fusion
from fastmargin.engines.layers import CudnnConv, OneDnnConv
from fastmargin.engines.plan import Plan
from fastmargin.engines.torch_state import exact_float32
from fastmargin.errors import ComputeError, DeviceError

_DTYPES = {"fp32": torch.float32, "fp16": torch.float16, "bf16": torch.bfloat16}
# Of the relative error. Each is several times what rounding gives, and far under what a fault does.
_TOLERANCES = {"fp32": 1e-4, "fp16": 1e-2, "bf16": 6e-2}


class Engine:
    """Maps N × side × side × channels, of `dtype`, to the network's float32 output.

    It takes the module over. Its first call finishes the set-up, and must not overlap another.
    """

    def __init__(
        self,
        name: str,
        module: nn.Module,
        plan: Plan,
        side: int,
        mean: tuple[float, float, float],
        std: tuple[float, float, float],
    ) -> None:
        self.name, self.plan, self.side, self.mean, self.std = name, plan, side, mean, std
        self.dtype = _DTYPES[plan.precision]
        self.channels = 3

        self._probe = torch.from_numpy(ops.gather_patches(*_probe(), side, mean=mean, std=std))
        try:
            with _measuring(module) as sizes:
                self._expected = _run(module, self._probe)
        except (RuntimeError, AssertionError) as error:
            raise DeviceError(f"{name} does not run on {side} × {side} px: {error}") from error

        self.weight_bytes = sum(p.numel() for p in module.parameters()) * self.dtype.itemsize
        self.largest_map_bytes = max(sizes) * self.dtype.itemsize  # of one image
        self._mean, self._std = (255 * torch.tensor(v, device=plan.device) for v in (mean, std))

        if plan.engine != "torch":
            module = self._fused(module)
        self._module = module.to(plan.device, self.dtype, memory_format=torch.channels_last)  # type: ignore[call-overload]

    def __call__(self, images: Tensor) -> Tensor:
        return _run(self._module, images)

    def normalize(self, rgb: Tensor) -> Tensor:
        """Pixels of 0 to 255, as its input."""
        return ((rgb - self._mean) / self._std).to(self.dtype)

    def new_input(self, count: int) -> Tensor:
        shape = (count, self.side, self.side, self.channels)
        return torch.empty(shape, dtype=self.dtype, device=self.plan.device)

    def check(self, count: int, run: Callable[[Tensor], Tensor] | None = None) -> None:
        """Raise unless a batch of this size gives the plain network's fp32 result on the CPU."""
        rows = [i % len(self._probe) for i in range(count)]
        images = self.new_input(count).zero_()
        images[..., :3] = self._probe[rows]
        found, expected = (run or self)(images).cpu().flatten(1), self._expected[rows].flatten(1)
        error, size = (found - expected).norm(dim=1), expected.norm(dim=1)
        if not (error <= _TOLERANCES[self.plan.precision] * size).all():
            raise ComputeError(
                f"self-check failed: {self.name} on {self.plan.engine} in {self.plan.precision} "
                f"differs from the fp32 result by {(error / size).max():.2g} of its size; try "
                "precision fp32 or engine torch"
            )

    def _fused(self, module: nn.Module) -> nn.Module:
        try:
            fused = fusion.fuse(module, CudnnConv if self.plan.engine == "cudnn" else OneDnnConv)
        except (torch.fx.proxy.TraceError, TypeError) as error:
            raise DeviceError(f"{self.name} cannot be fused ({error}); use engine torch") from error
        stem = fusion.first_conv(fused)
        if self.plan.precision == "fp16" and stem is not None and stem.groups == 1:
            # cuDNN's tensor-core kernels want aligned pixels, and would pad them in another pass.
            stem.weight = nn.Parameter(nn.functional.pad(stem.weight, (0, 0, 0, 0, 0, 1)))
            self.channels = 4
        return fused


def _run(module: nn.Module, images: Tensor) -> Tensor:
    kind = images.device.type
    with torch.no_grad(), torch.autocast(kind, enabled=False), exact_float32[kind]():
        out: Tensor = module(images.permute(0, 3, 1, 2))
        return out.float()


@contextlib.contextmanager
def _measuring(module: nn.Module) -> Iterator[list[int]]:
    """Collects the size of each layer's output for one image."""
    sizes: list[int] = []

    def note(layer: nn.Module, inputs: object, output: object) -> None:
        if isinstance(output, Tensor):
            sizes.append(output.numel() // len(output))

    with contextlib.ExitStack() as hooks:
        for layer in module.modules():
            hooks.enter_context(layer.register_forward_hook(note))
        yield sizes


def _probe() -> tuple[np.ndarray, list[tuple[int, int, int, int]]]:
    """Noise, and two boxes that see it at a coarse and a fine scale."""
    noise = np.random.default_rng(0).integers(0, 256, (64, 64, 3), dtype=np.uint8)
    return noise, [(0, 0, 12, 12), (0, 0, 64, 64)]
