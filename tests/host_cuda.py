"""Stand-ins for torch's CUDA calls, which run the GPU code's control flow on the CPU.

They exercise its windows, batches, padding and bookkeeping. They cannot show that streams are
ordered rightly or that cuDNN accepts a call: the tests marked `gpu` do.
"""

import contextlib
import itertools

import torch

from fastmargin.duv.backends import cuda
from fastmargin.engines import graphs


class Stream:
    def __init__(self, handle):
        self.cuda_stream, self.events = handle, []

    def wait_stream(self, other): ...

    def synchronize(self):
        while self.events:
            self.events.pop().reached = True


class Event:
    """Never ready until waited for, so that every bound on queued work is reached."""

    def __init__(self, **_):
        self.recorded = self.reached = False

    def record(self, stream):
        self.recorded, self.stream = True, stream
        stream.events.append(self)

    def query(self):
        return self.reached

    def synchronize(self):
        assert self.recorded
        while not self.reached:
            self.stream.events.pop(0).reached = True

    def elapsed_time(self, other):
        assert self.recorded
        assert other.recorded
        return 1.0


def conv_add_relu(images, weight, residual, alpha, bias, stride, padding, dilation, groups):
    out = torch.conv2d(images, weight, bias, stride, padding, dilation, groups)
    assert not torch.is_tensor(residual) or residual.shape == out.shape
    return (out + alpha * residual).relu()


def install(monkeypatch):
    def nothing(*_, **__):
        return contextlib.nullcontext()

    pools = {0: itertools.cycle(range(100, 132)), -1: itertools.cycle(range(200, 232))}
    monkeypatch.setattr(graphs, "_stream_owners", type(graphs._stream_owners)())
    for name, stand_in in {
        "Stream": lambda priority=0: Stream(next(pools[priority])),
        "Event": Event,
        "current_stream": lambda device=None: Stream(1),
        "empty_cache": nothing,
        "device": nothing,
        "stream": nothing,
        "graph_pool_handle": nothing,
        "memory_reserved": lambda: 0,
    }.items():
        monkeypatch.setattr(torch.cuda, name, stand_in)
    monkeypatch.setattr(cuda, "_pinned", lambda shape, dtype: torch.empty(shape, dtype=dtype))
    monkeypatch.setattr(torch, "cudnn_convolution_add_relu", conv_add_relu)
    monkeypatch.setattr(
        torch, "cudnn_convolution_relu", lambda x, w, *rest: conv_add_relu(x, w, 0, 1, *rest)
    )
