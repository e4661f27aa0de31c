"""Rewrites a fused network to compute in 8 bits.

Hardware takes one scale for a whole activation, though its channels' ranges differ a hundredfold.
So each channel is divided by a gain, which the convolution before it applies and the one after it
undoes, both through their weights. That costs nothing at run time.
"""

from dataclasses import dataclass

import torch
from torch import Tensor, fx, nn

from fastmargin.engines import fusion
from fastmargin.engines.calibration import Calibration
from fastmargin.engines.layers import FusedConv, ReluMaxPool
from fastmargin.engines.quantized_layers import Code, Format, QuantizedConv
from fastmargin.errors import ModelError

# At 0 the activations bear all the spread between channels, and at 1 the weights do.
_BALANCE = 0.7
_QUIETEST = 0.01  # the least range that a channel is taken to have, beside the layer's widest
_TINY = 1e-12


@dataclass(frozen=True)
class _Seen:
    low: Tensor
    high: Tensor
    mean: Tensor


def quantize(
    network: fx.GraphModule, calibration: Calibration, weights: Format, activations: Format
) -> None:
    """Replaces its convolutions with `QuantizedConv`: all of them, but in fp8 not the first."""
    convs, coded = fusion.convs(network), coded_nodes(network)
    channels = {node: len(conv.weight) for node, conv in convs.items()}
    channels |= {n.all_input_nodes[0]: c.weight.shape[1] * c.groups for n, c in convs.items()}
    seen = {node: _seen(calibration, node, count) for node, count in channels.items()}
    offsets = {node: _centre(seen[node]) for node in coded if _is_shortcut(node, convs)}
    gains = _gains(network, coded, seen)
    codes = {node: _code(seen[node], gains[node], activations) for node in seen}
    for node in coded - convs.keys():  # a pool passes its input's code on
        codes[node] = codes[node.all_input_nodes[0]]

    for node, conv in convs.items():
        source, *added = _inputs(node)
        # By output channel, what multiplies each input channel of its group.
        spread = len(conv.weight) // conv.groups
        gain, mean = (
            values.view(conv.groups, -1).repeat_interleave(spread, 0)
            for values in (gains[source], seen[source].mean / gains[source])
        )
        exact = conv.weight * (gain / gains[node][:, None])[:, :, None, None]
        shift = (offsets.get(added[0], 0) if added else 0) - offsets.get(node, 0)
        bias = (shift + (0 if conv.bias is None else conv.bias)) / gains[node]
        if source.op == "placeholder" and not added and activations.dtype.is_floating_point:
            # The three bits of fp8's mantissa would posterise the pixels.
            conv.weight, conv.bias = nn.Parameter(exact), nn.Parameter(bias)
            continue

        scales = exact.abs().amax((1, 2, 3)).clamp(min=_TINY) / weights.high
        exact /= scales[:, None, None, None]
        rounded = _round_kernels(exact, weights)
        # What rounding the weights takes from the mean output goes back in through the bias.
        bias += ((exact - rounded).sum((2, 3)) * mean).sum(1) * scales

        layer = QuantizedConv(conv, rounded, scales, bias, weights)
        layer.input_code = codes[source]
        layer.output_code = codes[node] if node in coded else None
        if added and added[0] in coded:
            layer.residual_code = codes[added[0]]
            layer.residual_gain = None if node in coded else gains[added[0]][:, None, None]
        network.add_submodule(str(node.target), layer)


def coded_nodes(network: fx.GraphModule) -> set[fx.Node]:
    """Those whose output stays in 8 bits, because only convolutions read it."""
    convs = fusion.convs(network)

    def is_pool(node: fx.Node) -> bool:
        return isinstance(fusion.module_of(network, node), ReluMaxPool)

    def only_convs_read(node: fx.Node) -> bool:
        return all(n in convs or (is_pool(n) and only_convs_read(n)) for n in node.users)

    coded: set[fx.Node] = set()
    for node in network.graph.nodes:
        if node in convs or is_pool(node):
            follows = _inputs(node)[1:] if node in convs else _inputs(node)
            if only_convs_read(node) and coded.issuperset(follows):
                coded.add(node)
    return coded


def _inputs(node: fx.Node) -> list[fx.Node]:
    return [argument for argument in node.args if isinstance(argument, fx.Node)]


def _is_shortcut(node: fx.Node, convs: dict[fx.Node, FusedConv]) -> bool:
    """It is only ever added, so its readers' biases can make up for an offset."""
    return (
        node in convs
        and not convs[node].relu
        and all(n in convs and n.args[0] is not node for n in node.users)
    )


def _centre(seen: _Seen) -> Tensor:
    """Moves each channel's range to lie about zero, and gives what that took from it."""
    middle = (seen.low + seen.high) / 2
    for values in (seen.low, seen.high, seen.mean):
        values -= middle
    return middle


def _seen(calibration: Calibration, node: fx.Node, channels: int) -> _Seen:
    if found := calibration.ranges.get(node.name):
        values = (found.low or (0.0,) * channels, found.high, found.mean)
        if all(len(each) == channels for each in values):
            return _Seen(*torch.tensor(values, dtype=torch.float32))
    raise ModelError(f"the calibration is not of this network: its layer {node.name} differs")


def _gains(
    network: fx.GraphModule, coded: set[fx.Node], seen: dict[fx.Node, _Seen]
) -> dict[fx.Node, Tensor]:
    """Values that meet with no weights between them, in a sum or a pool, share their gains."""
    convs = fusion.convs(network)
    gains = {node: torch.ones_like(each.high) for node, each in seen.items()}
    first: dict[fx.Node, fx.Node] = {}
    widest: dict[fx.Node, Tensor] = {}
    for node in (node for node in network.graph.nodes if node in coded):
        follows = _inputs(node)[1:] if node in convs else _inputs(node)
        first[node] = root = first[follows[0]] if follows else node
        if node in convs:
            span = seen[node].high - seen[node].low
            span = (span / span.max().clamp(min=_TINY)).clamp(min=_QUIETEST)
            widest[root] = span.maximum(widest.get(root, span))
    return gains | {node: widest[root] ** _BALANCE for node, root in first.items()}


def _code(seen: _Seen, gain: Tensor, kind: Format) -> Code:
    low, high = min(0, float((seen.low / gain).min())), max(0, float((seen.high / gain).max()))
    if kind.low < 0:
        return Code(kind, max(-low, high, _TINY) / kind.high, 0)
    scale = max(high - low, _TINY) / kind.high
    return Code(kind, scale, round(-low / scale))


def _round_kernels(exact: Tensor, kind: Format) -> Tensor:
    """Neighbouring pixels are alike, so the errors of a kernel's taps add up. To cancel them, the
    taps that were nearest to a tie are rounded the other way.
    """
    rounded = kind.round(exact)
    if kind.dtype.is_floating_point or exact.shape[2:] == (1, 1):
        return rounded
    error = (exact - rounded).flatten(2)
    excess = error.sum(2).round()
    for _ in range(int(excess.abs().max())):
        at = excess.nonzero(as_tuple=True)
        step = excess[at].sign()
        tap = (error[at] * step[:, None]).argmax(1)
        error[*at, tap] -= step
        excess[at] -= step
    return kind.round(exact - error.view(exact.shape))
