"""A stand-in for TensorRT-RTX's run time, which evaluates the ONNX graph on the host.

It exercises our shapes, addresses, cache and choices, and shows nothing of TensorRT's own kernels.
"""

import ctypes
import types

import numpy as np
import onnx
import tensorrt_rtx
import torch
from onnx.reference import ReferenceEvaluator
from onnx.reference.op_run import OpRun

from fastmargin.engines import compiled, tensorrt
from tests import host_cuda


class Conv(OpRun):
    """onnx's own takes seconds for each layer of a real network."""

    def _run(self, x, w, b=None, *, strides, pads, dilations, group, **_):
        assert pads[:2] == pads[2:]
        terms = [t if t is None else torch.tensor(t).float() for t in (x, w, b)]
        return (torch.conv2d(*terms, strides, pads[:2], dilations, group).numpy().astype(x.dtype),)


def pooled(pool, x, kernel_shape, strides, pads, ceil_mode):
    assert pads[:2] == pads[2:]
    out = pool(torch.tensor(x).float(), kernel_shape, strides, pads[:2], ceil_mode=bool(ceil_mode))
    return (out.numpy().astype(x.dtype),)


class MaxPool(OpRun):
    def _run(self, x, *, kernel_shape, strides, pads, ceil_mode, **_):
        return pooled(torch.nn.functional.max_pool2d, x, kernel_shape, strides, pads, ceil_mode)


class AveragePool(OpRun):
    def _run(self, x, *, kernel_shape, strides, pads, ceil_mode, **_):
        assert not any(pads)
        return pooled(torch.nn.functional.avg_pool2d, x, kernel_shape, strides, pads, ceil_mode)


def evaluate(graph, images):
    evaluator = ReferenceEvaluator(graph, new_ops=[Conv, MaxPool, AveragePool])
    return evaluator.run(None, {"images": images})[0]


def at(address, shape, dtype):
    size = int(np.prod(shape)) * np.dtype(dtype).itemsize
    return np.frombuffer((ctypes.c_char * size).from_address(address), dtype).reshape(shape)


class IExecutionContext:
    def __init__(self, engine):
        self._engine, self._addresses, self._memory = engine, {}, 0

    def set_device_memory(self, memory, size):
        self._memory = size

    def set_input_shape(self, name, shape):
        self._shape = shape
        return name == "images" and shape[0] <= self._engine._batch

    def get_tensor_shape(self, name):
        (output,) = (each for each in self._engine._graph.graph.output if each.name == name)
        return self._shape[0], *(d.dim_value for d in output.type.tensor_type.shape.dim[1:])

    def set_tensor_address(self, name, memory):
        self._addresses[name] = memory
        return True

    def execute_async_v3(self, stream_handle):
        assert self._memory >= self._engine.device_memory_size_v2
        assert stream_handle
        graph = self._engine._graph
        dtype = onnx.helper.tensor_dtype_to_np_dtype(
            graph.graph.input[0].type.tensor_type.elem_type
        )
        out = at(self._addresses["output"], self.get_tensor_shape("output"), np.float32)
        out[:] = evaluate(graph, at(self._addresses["images"], self._shape, dtype))
        return True


class IRuntimeConfig:
    cuda_graph_strategy = dynamic_shapes_kernel_specialization_strategy = None

    def set_execution_context_allocation_strategy(self, strategy): ...


class ICudaEngine:
    device_memory_size_v2 = 512

    def __init__(self, built):
        self._batch, self._graph = built[0], onnx.load_from_string(built[1:])

    def create_runtime_config(self):
        return IRuntimeConfig()

    def create_execution_context(self, options):
        return IExecutionContext(self)


class Runtime:
    def __init__(self, log): ...

    def deserialize_cuda_engine(self, built):
        return ICudaEngine(built) if built[0] else None


def install(monkeypatch):
    """Gives the library. Its `builds` lists the networks built."""
    host_cuda.install(monkeypatch)
    trt = types.ModuleType("stand_in")
    vars(trt).update({k: v for k, v in vars(tensorrt_rtx).items() if not k.startswith("_")})
    trt.Runtime, trt.__version__, trt.builds = Runtime, "1", []

    def build(trt, name, graph, batch, *, exact):
        trt.builds.append(name)
        return bytes([batch]) + graph

    monkeypatch.setattr(tensorrt, "build", build)
    monkeypatch.setattr(tensorrt, "library", lambda gpu: trt)
    monkeypatch.setattr(compiled, "tensorrt_package", lambda capability: trt.__name__)
    monkeypatch.setattr(torch.cuda, "get_device_name", lambda gpu: "a GPU")
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda gpu: (8, 9))
    return trt
