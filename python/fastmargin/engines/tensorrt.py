"""Builds and runs TensorRT engines. `tensorrt` 10 and 11 and `tensorrt_rtx` take the same calls."""

import functools
import importlib
import logging
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from fastmargin._extras import needs_extra
from fastmargin.engines.onnx_graph import INPUT, OUTPUT
from fastmargin.engines.plan import tensorrt_package
from fastmargin.errors import DeviceError

logger = logging.getLogger(__name__)


def library(gpu: torch.device) -> Any:
    with needs_extra("tensorrt", "engine tensorrt"):
        package = tensorrt_package(torch.cuda.get_device_capability(gpu))
        return importlib.import_module(package or "tensorrt")


def build(trt: Any, name: str, graph: bytes, batch: int, *, exact: bool) -> bytes:
    """An engine for batches of 1 to `batch`. `exact` forbids TF32."""
    log = _log(trt)
    builder = trt.Builder(log)
    # Types come from the graph. From version 11 they always do, and the flag may go.
    typed = getattr(trt.NetworkDefinitionCreationFlag, "STRONGLY_TYPED", None)
    network = builder.create_network(0 if typed is None else 1 << int(typed))
    parser = trt.OnnxParser(network, log)
    if not parser.parse(graph):
        causes = "; ".join(parser.get_error(i).desc() for i in range(parser.num_errors))
        raise DeviceError(f"TensorRT cannot read the graph of {name}: {causes}")

    config, profile = builder.create_builder_config(), builder.create_optimization_profile()
    image = tuple(network.get_input(0).shape)[1:]
    profile.set_shape(INPUT, (1, *image), (batch, *image), (batch, *image))
    config.add_optimization_profile(profile)
    if exact:
        config.clear_flag(trt.BuilderFlag.TF32)
    built = builder.build_serialized_network(network, config)
    _require(trt, built is not None, f"build an engine for {name}")
    return bytes(built)


class Executor:
    """Reads its input where it lies and runs on torch's current stream, one call at a time.

    Each batch size has a context and an output of its own, so that a CUDA graph can capture it.
    """

    def __init__(
        self, trt: Any, built: bytes, device: torch.device, output_shape: Sequence[int]
    ) -> None:
        self._trt, self._device, self._output_shape = trt, device, tuple(output_shape)
        # TensorRT-RTX compiles its kernels as it runs, and so makes its CUDA graphs itself.
        self.capturable = not hasattr(trt, "CudaGraphStrategy")
        self.weight_bytes = len(built)
        # In this order, so that each is released before what it depends on.
        self._contexts: dict[int, tuple[Any, Tensor, Any]] = {}
        runtime = trt.Runtime(_log(trt))
        self._engine = runtime.deserialize_cuda_engine(built)
        self._runtime = runtime
        _require(trt, self._engine is not None, "load an engine")
        size = self._engine.device_memory_size_v2
        self._workspace = torch.empty(size, dtype=torch.uint8, device=device)

    def __call__(self, images: Tensor) -> Tensor:
        assert images.is_contiguous()
        if len(images) not in self._contexts:
            self._contexts[len(images)] = self._new_context(tuple(images.shape))
        context, out, _ = self._contexts[len(images)]
        stream = torch.cuda.current_stream(self._device).cuda_stream
        with torch.cuda.device(self._device):
            bound = context.set_tensor_address(INPUT, images.data_ptr())
            _require(self._trt, bound and context.execute_async_v3(stream), "run an engine")
        return out

    def _new_context(self, shape: tuple[int, ...]) -> tuple[Any, Tensor, Any]:
        trt = self._trt
        options = ours = trt.ExecutionContextAllocationStrategy.USER_MANAGED
        if not self.capturable:
            options = self._engine.create_runtime_config()
            options.set_execution_context_allocation_strategy(ours)
            options.cuda_graph_strategy = trt.CudaGraphStrategy.WHOLE_GRAPH_CAPTURE
            # Or its kernels would change under us, after they had been checked and timed.
            eager = trt.DynamicShapesKernelSpecializationStrategy.EAGER
            options.dynamic_shapes_kernel_specialization_strategy = eager
        with torch.cuda.device(self._device):
            context = self._engine.create_execution_context(options)
        _require(trt, context is not None, "make an execution context")
        context.set_device_memory(self._workspace.data_ptr(), len(self._workspace))
        out = torch.empty((shape[0], *self._output_shape), dtype=torch.float32, device=self._device)
        fits = context.set_input_shape(INPUT, shape)
        fits = fits and tuple(context.get_tensor_shape(OUTPUT)) == out.shape
        _require(trt, fits and context.set_tensor_address(OUTPUT, out.data_ptr()), f"take {shape}")
        return context, out, options


def _require(trt: Any, succeeded: bool, action: str) -> None:
    if not succeeded:
        raise DeviceError(f"TensorRT could not {action}: {_log(trt).take_error()}")


@functools.cache
def _log(trt: Any) -> Any:
    """TensorRT keeps the first logger that it is given, and its own prints."""

    class Log(trt.ILogger):  # type: ignore[misc]
        def __init__(self) -> None:
            trt.ILogger.__init__(self)
            self._error = ""

        def log(self, severity: Any, message: str) -> None:
            if int(severity) <= int(trt.ILogger.Severity.ERROR):
                self._error = message
            if int(severity) <= int(trt.ILogger.Severity.WARNING):
                logger.debug("%s", message)

        def take_error(self) -> str:
            error, self._error = self._error, ""
            return error or "it gave no reason"

    return Log()
