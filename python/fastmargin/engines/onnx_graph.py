"""A network as an ONNX graph with a dynamic batch. Its precision is spelt out in its types."""

import warnings
from collections.abc import Sequence

import torch
from torch import Tensor, fx, nn

from fastmargin._extras import needs_extra
from fastmargin.engines import fusion
from fastmargin.engines.layers import ReluMaxPool
from fastmargin.engines.quantized_layers import Code, QuantizedConv
from fastmargin.errors import DeviceError

INPUT, OUTPUT = "images", "output"
_OPSET = 20  # fp8 needs 19


def export(name: str, module: nn.Module, shape: Sequence[int], dtype: torch.dtype) -> bytes:
    """From N × `shape`, channels last and of `dtype`, to float32. It takes the module over.

    Other threads must run no torch module meanwhile, since torch's exporter patches them all.
    """
    with needs_extra("tensorrt", "exporting to ONNX"):
        import onnxscript  # noqa: F401 (torch's exporter needs it)

    if isinstance(module, fx.GraphModule):
        for node in module.graph.nodes:
            layer = fusion.module_of(module, node)
            if isinstance(layer, ReluMaxPool):  # the convolution before it has the ReLU
                module.add_submodule(node.target, nn.MaxPool2d(3, 2, 1))
            elif isinstance(layer, QuantizedConv):
                module.add_submodule(node.target, _MarkedConv(layer))
    try:
        with fusion.trace_lock, warnings.catch_warnings(action="ignore", category=FutureWarning):
            program = torch.onnx.export(
                _ChannelsLast(module.to(dtype)).eval(),
                (torch.zeros((2, *shape), dtype=dtype),),
                input_names=[INPUT],
                output_names=[OUTPUT],
                dynamic_shapes=({0: "batch"},),
                opset_version=_OPSET,
                verbose=False,
            )
    except torch.onnx.OnnxExporterError as error:
        raise DeviceError(
            f"{name} cannot be exported to ONNX ({type(error.__cause__).__name__}); use engine auto"
        ) from error
    assert program is not None
    return bytes(program.model_proto.SerializeToString())


class _ChannelsLast(nn.Module):
    def __init__(self, network: nn.Module) -> None:
        super().__init__()
        self.network = network

    def forward(self, images: Tensor) -> Tensor:
        out: Tensor = self.network(images.permute(0, 3, 1, 2))
        return out.float()


class _MarkedConv(nn.Module):
    """Each operand passes through QuantizeLinear and DequantizeLinear, which TensorRT absorbs."""

    def __init__(self, conv: QuantizedConv) -> None:
        super().__init__()
        self.conv, self.weight = conv, nn.Parameter(conv.real_weight(), requires_grad=False)
        self.round_weight = _Pair(conv.scales, conv.stored.dtype)
        self.round_input = _Pair.of(conv.input_code)
        self.round_residual = None if conv.residual_code is None else _Pair.of(conv.residual_code)

    def forward(self, images: Tensor, residual: Tensor | None = None) -> Tensor:
        if self.round_residual is not None:
            residual = self.conv.without_gain(self.round_residual(residual))
        return self.conv.convolve(
            self.round_input(images), self.round_weight(self.weight), residual
        )


class _Pair(nn.Module):
    def __init__(self, scale: Tensor, stored: torch.dtype) -> None:
        """One scale, or one for each index of the first axis."""
        super().__init__()
        self.scale = nn.Buffer(scale)
        self.zero = torch.zeros(scale.shape, dtype=stored)  # as a buffer, it would be converted

    @classmethod
    def of(cls, code: Code) -> "_Pair":
        assert code.zero == 0  # TensorRT's ranges are symmetric
        return cls(torch.tensor(code.scale, dtype=torch.float32), code.format.dtype)

    def forward(self, values: Tensor) -> Tensor:
        for operator, dtype in (
            ("QuantizeLinear", self.zero.dtype),
            ("DequantizeLinear", values.dtype),
        ):
            values = torch.onnx.ops.symbolic(
                f"::{operator}",
                (values, self.scale, self.zero),
                {"axis": 0} if self.scale.ndim else {},
                dtype=dtype,
                shape=values.shape,
                version=_OPSET,
            )
        return values
