"""Measures a network's ranges on real patches."""

import functools
from typing import Any

import torch
from torch import Tensor, fx

from fastmargin.engines import fusion, quantization
from fastmargin.engines.calibration import Calibration, Range
from fastmargin.engines.layers import FusedConv, OneDnnConv
from fastmargin.engines.plan import choose
from fastmargin.engines.reference import Reference, run
from fastmargin.engines.torch_state import default_modes, single_threaded_workers
from fastmargin.errors import ComputeError, InputError

# Of the convolutions, those that hand 8-bit values on. With fewer, converting costs what is gained.
_LEAST_CODED = 0.55
_BATCH = 2


@default_modes()
def calibrate(reference: Reference, images: Tensor, threads: int) -> Calibration | None:
    """From a few dozen normalised images. None for a network that 8 bits would not speed up."""
    if not len(images) or images.shape[1:] != reference.probe.shape[1:]:
        shape = " × ".join(map(str, reference.probe.shape[1:]))
        raise InputError(f"calibration needs patches of {shape}, not {tuple(images.shape)}")
    has_onednn = torch.backends.mkldnn.is_available()
    try:
        network = fusion.fuse(reference.clone(), OneDnnConv if has_onednn else FusedConv)
    except fusion.FusionError:
        return None
    convs = fusion.convs(network)
    if len(quantization.coded_nodes(network) & convs.keys()) < _LEAST_CODED * len(convs):
        return None
    # A range needs few digits.
    dtype = torch.bfloat16 if choose("cpu", "auto", "auto").precision == "bf16" else torch.float32
    network.to(dtype, memory_format=torch.channels_last)  # type: ignore[call-overload]
    watched = {*convs, *(node.all_input_nodes[0] for node in convs)}

    with single_threaded_workers(threads) as workers:
        observe = functools.partial(_observe, network, watched)
        noise = workers.submit(observe, reference.probe.to(dtype)).result()  # packs the weights
        batches = list(workers.map(observe, images.to(dtype).split(_BATCH)))
        # Whatever these patches hold, no pixel is clipped.
        source = next(iter(network.graph.nodes)).name
        if source in noise:
            mean, std = torch.tensor([reference.mean, reference.std])
            batches[0][source][0, 0].clamp_(max=-mean / std)
            batches[0][source][1, 0].clamp_(min=(1 - mean) / std)
        ranges = workers.map(
            lambda name: _range(torch.cat([seen[name] for seen in batches], 1), noise[name]), noise
        )
        return Calibration(len(images), dict(zip(noise, ranges, strict=True)))


def _observe(network: fx.GraphModule, watched: set[fx.Node], images: Tensor) -> dict[str, Tensor]:
    """For each watched layer, the least, greatest and mean values: 3 × images × channels."""
    seen: dict[str, Tensor] = {}

    class Observer(fx.Interpreter):
        def run_node(self, n: fx.Node) -> Any:
            maps = super().run_node(n)
            if n in watched:
                pixels = maps.permute(0, 2, 3, 1).flatten(1, 2)
                seen[n.name] = torch.stack([pixels.amin(1), pixels.amax(1), pixels.mean(1)]).float()
            return maps

    run(Observer(network).run, images)
    return seen


def _range(real: Tensor, noise: Tensor) -> Range:
    """A channel that these patches left quiet may fire on others. So each gets room for what noise
    draws from it, as far as the layer's own range allows.
    """
    if not real.isfinite().all():
        raise ComputeError("the network gave values that are not finite on the calibration patches")
    low, high = real[0].amin(0), real[1].amax(0)
    low = low.minimum(noise[0].amin(0).clamp(min=low.min()))
    high = high.maximum(noise[1].amax(0).clamp(max=high.max()))
    return Range(_short(low) if low.min() < 0 else (), _short(high), _short(real[2].mean(0)))


def _short(values: Tensor) -> tuple[float, ...]:
    return tuple(float(f"{value:.4g}") for value in values.tolist())
