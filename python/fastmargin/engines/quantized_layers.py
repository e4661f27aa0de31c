"""8-bit convolutions: in plain torch, which defines them, and on oneDNN's private operators."""

import functools
from dataclasses import dataclass
from typing import Any, cast

import torch
from torch import Tensor, nn

from fastmargin.engines.layers import FusedConv


@dataclass(frozen=True)
class Format:
    dtype: torch.dtype
    low: float
    high: float

    def round(self, values: Tensor) -> Tensor:
        """To the nearest number that it holds, as float32."""
        values = values.clamp(self.low, self.high)
        return values.to(self.dtype).float() if self.dtype.is_floating_point else values.round_()


UINT8 = Format(torch.uint8, 0, 255)
INT8 = Format(torch.int8, -128, 127)
FP8 = Format(torch.float8_e4m3fn, -448, 448)


@dataclass(frozen=True)
class Code:
    """A value is `scale * (stored - zero)`."""

    format: Format
    scale: float
    zero: int

    def encode(self, values: Tensor) -> Tensor:
        return self.format.round((values / self.scale).add_(self.zero))

    def decode(self, stored: Tensor) -> Tensor:
        return (stored.float() - self.zero).mul_(self.scale)

    def rounded(self, values: Tensor) -> Tensor:
        return self.decode(self.encode(values))


class QuantizedConv(FusedConv):
    """Takes and gives float32, and rounds its inputs as it reads them."""

    input_code: Code
    output_code: Code | None = None  # how its readers round its output, if they all do
    residual_code: Code | None = None
    residual_gain: Tensor | None = None  # where the residual has one and the output does not

    def __init__(
        self, conv: FusedConv, stored: Tensor, scales: Tensor, bias: Tensor, kind: Format
    ) -> None:
        super().__init__(conv)
        self.relu, self.residual_is_spent = conv.relu, conv.residual_is_spent
        self.stored, self.scales = stored.to(kind.dtype), scales
        self.bias = nn.Parameter(bias, requires_grad=False)
        del self.weight

    def forward(self, images: Tensor, residual: Tensor | None = None) -> Tensor:
        if residual is not None and self.residual_code is not None:
            residual = self.without_gain(self.residual_code.rounded(residual))
        return self.convolve(self.input_code.rounded(images), self.real_weight(), residual)

    def without_gain(self, residual: Tensor) -> Tensor:
        return residual if self.residual_gain is None else residual * self.residual_gain

    def real_weight(self) -> Tensor:
        return self.stored.float().mul_(self.scales[:, None, None, None])


class OneDnnInt8Conv(nn.Module):
    """The same function. What only convolutions read passes between them as uint8."""

    _packed: Tensor | None = None

    def __init__(self, conv: QuantizedConv) -> None:
        super().__init__()
        self.conv, self._kernel = conv, conv.stored.shape[2:]
        self._zeros = torch.zeros(len(conv.scales), dtype=torch.int64)

    def forward(self, images: Tensor, residual: Tensor | None = None) -> Tensor:
        onednn, conv = torch.ops.onednn, self.conv
        source, target = conv.input_code, conv.output_code
        if images.is_floating_point():
            images = source.encode(images).to(torch.uint8)
        geometry = (conv.stride, conv.padding, conv.dilation, conv.groups)
        if self._packed is None:  # the best layout depends on the input's shape
            self._packed = onednn.qconv_prepack(
                conv.stored.contiguous(), conv.scales, source.scale, source.zero, *geometry,
                images.shape,
            )  # fmt: skip
            del conv.stored
        operands = (images, source.scale, source.zero, self._packed, conv.scales, self._zeros)
        output: Any = (
            (1.0, 0, torch.float32) if target is None else (target.scale, target.zero, None)
        )
        rest = (conv.bias, *geometry, *output)
        relu: Any = ("relu" if conv.relu else "none", [], "")
        if residual is None:
            return cast(Tensor, onednn.qconv2d_pointwise.default(*operands, *rest, *relu))

        # The sum is written over the residual, which must have the output's type.
        added, layout = conv.residual_code, torch.channels_last
        if added is not None and target is None:
            residual, added = conv.without_gain(added.decode(residual)), None
        elif not conv.residual_is_spent:
            residual = residual.clone(memory_format=layout)
        residual = residual.expand(self._output_shape(images))  # the operator does not broadcast
        terms = (1.0, 0) if added is None else (added.scale, added.zero)
        residual = residual.contiguous(memory_format=layout)
        out = onednn.qconv2d_pointwise.binary(
            *operands, residual, *rest, *terms, "sum", None, *relu
        )
        return cast(Tensor, out)

    def _output_shape(self, images: Tensor) -> tuple[int, ...]:
        conv = self.conv
        axes = zip(
            images.shape[2:], self._kernel, conv.stride, conv.padding, conv.dilation, strict=True
        )
        sides = ((n + 2 * pad - gap * (k - 1) - 1) // step + 1 for n, k, step, pad, gap in axes)
        return len(images), len(conv.scales), *sides


@functools.cache
def cpu_has_int8() -> bool:
    """Without VNNI, oneDNN adds pairs of products in 16 bits, where they can saturate."""
    has = torch.cpu.get_capabilities()
    if not (
        torch.backends.mkldnn.is_available() and (has.get("avx512_vnni") or has.get("avx_vnni"))
    ):
        return False
    # oneDNN may have been told to use an older instruction set than the processor's.
    with torch.device("cpu"):
        ones = torch.ones(64, dtype=torch.float32)
        plain = FusedConv(nn.Conv2d(64, 64, 1, device="meta"))
        conv = QuantizedConv(plain, torch.full((64, 64, 1, 1), 127), ones, 0 * ones, INT8)
        conv.input_code = Code(UINT8, 1.0, 0)
        sums = OneDnnInt8Conv(conv)(torch.full((1, 64, 4, 4), 255, dtype=torch.uint8))
    return bool((sums == 64 * 127 * 255).all())
