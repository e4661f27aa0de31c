"""Fused layers: in plain torch, and on its private oneDNN and cuDNN operators."""

from typing import Any, cast

import torch
from torch import Tensor, nn

from fastmargin.ops.pooling import relu_max_pool


class FusedConv(nn.Module):
    """`conv(images) + bias`, then optionally a ReLU. A residual is added before that ReLU."""

    def __init__(self, conv: "nn.Conv2d | FusedConv") -> None:
        super().__init__()
        self.weight: Tensor = conv.weight
        self.bias: Tensor | None = conv.bias
        self.stride: Any = conv.stride
        self.padding: Any = conv.padding
        self.dilation: Any = conv.dilation
        self.groups: int = conv.groups
        self.relu = False
        self.residual_is_spent = False  # nothing reads the residual after this layer

    def forward(self, images: Tensor, residual: Tensor | None = None) -> Tensor:
        return self.convolve(images, self.weight, residual)

    def convolve(self, images: Tensor, weight: Tensor, residual: Tensor | None) -> Tensor:
        geometry = (self.stride, self.padding, self.dilation, self.groups)
        out = torch.conv2d(images, weight, self.bias, *geometry)
        if residual is not None:
            out = out + residual
        return out.relu_() if self.relu else out


class OneDnnConv(FusedConv):
    _packed: Tensor | None = None

    def forward(self, images: Tensor, residual: Tensor | None = None) -> Tensor:
        onednn = torch.ops.mkldnn
        geometry = (self.padding, self.stride, self.dilation, self.groups)
        if self._packed is None:  # the best layout depends on the input's shape
            self._packed = onednn._reorder_convolution_weight(self.weight, *geometry, images.shape)
            del self.weight
        conv = (self._packed, self.bias, *geometry)
        if residual is None:
            out = onednn._convolution_pointwise.default(
                images, *conv, "relu" if self.relu else "none", [], ""
            )
        elif self.groups > 1 or residual.shape[2:] == (1, 1):
            # torch fuses neither a grouped nor a broadcast sum, and its way round lacks bf16.
            out = onednn._convolution_pointwise.default(images, *conv, "none", [], "")
            out = (out + residual).relu_()
        elif self.residual_is_spent:
            out = onednn._convolution_pointwise_.binary(
                residual, images, *conv, "add", None, "relu", [], ""
            )
        else:
            out = onednn._convolution_pointwise.binary(
                images, residual, *conv, "add", None, "relu", [], ""
            )
        return cast(Tensor, out)


class CudnnConv(FusedConv):
    def forward(self, images: Tensor, residual: Tensor | None = None) -> Tensor:
        rest = (self.bias, self.stride, self.padding, self.dilation, self.groups)
        # torch does not check the residual's shape, and cuDNN would read past a broadcast one.
        if not self.relu or (residual is not None and residual.shape[2:] == (1, 1)):
            return super().forward(images, residual)
        if residual is None:
            return torch.cudnn_convolution_relu(images, self.weight, *rest)
        return torch.cudnn_convolution_add_relu(images, self.weight, residual, 1, *rest)


class ReluMaxPool(nn.Module):
    @staticmethod
    def fits(pool: nn.MaxPool2d, channels: int) -> bool:
        shape = (pool.kernel_size, pool.stride, pool.padding, pool.dilation, pool.ceil_mode)
        return shape == (3, 2, 1, 1, False) and channels % 16 == 0

    def forward(self, maps: Tensor) -> Tensor:
        pixels = maps.permute(0, 2, 3, 1).contiguous()
        pooled: Tensor = relu_max_pool(pixels, threads=torch.get_num_threads())
        return pooled.permute(0, 3, 1, 2)
