"""Where and in what precision a network trains. Every global setting is given back."""

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from fastmargin.engines.plan import choose
from fastmargin.engines.torch_state import exact_float32
from fastmargin.errors import DeviceError


@dataclass(frozen=True)
class Placement:
    device: torch.device
    bf16: bool

    def forward(self, network: nn.Module, inputs: Tensor) -> Tensor:
        """The network's output in float32, in which losses are taken."""
        if inputs.ndim == 4:
            inputs = inputs.contiguous(memory_format=torch.channels_last)
        # Inside another autocast block, cached weights would outlive the optimiser's step.
        with torch.autocast(self.device.type, torch.bfloat16, self.bf16, cache_enabled=False):
            output: Tensor = network(inputs)
        return output.float()


def place(device: str | torch.device, precision: str) -> Placement:
    """`auto` precision is bf16 autocast where the hardware has bf16, and otherwise fp32."""
    if precision not in ("auto", "fp32", "bf16"):
        raise DeviceError(f"training precision must be auto, fp32 or bf16, not {precision!r}")
    chosen = choose(device, "auto", "auto").device
    if chosen.type == "cpu":
        return Placement(chosen, choose("cpu", "auto", precision).precision == "bf16")
    native = torch.cuda.get_device_capability(chosen) >= (8, 0)
    if precision == "bf16" and not native:
        raise DeviceError("this GPU has no bf16; use precision auto or fp32")
    return Placement(chosen, native and precision != "fp32")


@contextlib.contextmanager
def seeded(seed: int, device: torch.device | None = None) -> Iterator[None]:
    """Seeds torch's generators for the CPU and `device`, and afterwards puts them back.

    Build a network inside it, so that its random weights repeat too.
    """
    gpus = [device.index] if device is not None and device.type == "cuda" else []
    with torch.random.fork_rng(gpus, device_type="cuda"):
        torch.default_generator.manual_seed(seed)
        for gpu in gpus:
            torch.cuda.default_generators[gpu].manual_seed(seed)
        yield


@contextlib.contextmanager
def running(network: nn.Module, placement: Placement, threads: int | None) -> Iterator[None]:
    """Lends the network to the device, channels last. It comes back in evaluation mode."""
    home, kind = next(network.parameters()).device, placement.device.type
    with contextlib.ExitStack() as stack:
        stack.enter_context(torch.inference_mode(False))
        stack.enter_context(torch.autocast(kind, enabled=False))
        stack.enter_context(exact_float32[kind]())
        if kind == "cuda":
            stack.enter_context(_repeatable_gpu())
        if threads is not None:
            stack.callback(torch.set_num_threads, torch.get_num_threads())
            torch.set_num_threads(threads)
        stack.callback(_move, network, home, torch.contiguous_format)
        _move(network, placement.device, torch.channels_last)
        yield


def _move(network: nn.Module, device: torch.device, layout: torch.memory_format) -> None:
    network.zero_grad()
    network.to(device).eval()
    for parameter in network.parameters():
        if parameter.ndim == 4:  # Module.to would try the layout on 3-D convolutions too
            parameter.data = parameter.data.to(memory_format=layout)


@contextlib.contextmanager
def _repeatable_gpu() -> Iterator[None]:
    """torch warns of any operator that has no repeatable form."""
    cudnn = torch.backends.cudnn
    benchmark, strict = cudnn.benchmark, torch.are_deterministic_algorithms_enabled()
    warn_only = torch.is_deterministic_algorithms_warn_only_enabled()
    cudnn.benchmark = False
    torch.use_deterministic_algorithms(True, warn_only=warn_only or not strict)
    try:
        yield
    finally:
        cudnn.benchmark = benchmark
        torch.use_deterministic_algorithms(strict, warn_only=warn_only)
