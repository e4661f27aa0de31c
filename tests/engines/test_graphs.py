"""CUDA graphs and their streams: on stand-ins here, and for real on a GPU."""

import contextlib
import gc

import pytest
import torch
from torch import nn

from fastmargin import DeviceError
from fastmargin.bench.seeded import seeded_network
from fastmargin.engines import graphs
from fastmargin.engines.engine import Engine
from fastmargin.engines.plan import Plan
from fastmargin.engines.torch_state import tuned_cudnn
from tests import host_cuda
from tests.networks import reference_of

CPU = torch.device("cpu")


class Owner: ...


@pytest.fixture(params=["cpu", pytest.param("cuda:0", marks=pytest.mark.gpu)])
def device(request, monkeypatch):
    if request.param == "cpu":
        host_cuda.install(monkeypatch)
    return torch.device(request.param)


class Pooling(nn.Module):
    """Its residual is broadcast."""

    def __init__(self):
        super().__init__()
        self.a, self.b, self.relu = nn.Conv2d(3, 8, 3), nn.Conv2d(8, 8, 3), nn.ReLU()

    def forward(self, x):
        x = self.relu(self.a(x))
        return self.relu(self.b(x) + x.mean((2, 3), keepdim=True)).flatten(1)


def engine_on(device):
    return Engine(reference_of(Pooling().eval(), 16), Plan(device, "cudnn", "fp32"))


def test_cudnn_is_given_no_broadcast_residual(device):
    engine_on(device).check(3)


@pytest.mark.gpu
@pytest.mark.parametrize("precision", ["fp16", "fp32"])
def test_no_tuned_layer_reads_what_its_output_held_before(monkeypatch, precision):
    """torch hands cuDNN the output as a residual of weight zero, and a ReLU can hide a NaN."""
    convolve, agreed = torch.cudnn_convolution_relu, []

    def again_over_nan(*arguments):
        expected = convolve(*arguments)
        address = torch.full_like(expected, torch.nan).data_ptr()  # freed, so it is lent next
        found = convolve(*arguments)
        assert found.data_ptr() == address
        agreed.append(torch.allclose(found, expected, rtol=1e-2, atol=1e-2))
        return found

    reference = reference_of(seeded_network("resnet50", num_classes=0), 224)
    engine = Engine(reference, Plan(torch.device("cuda:0"), "cudnn", precision))
    monkeypatch.setattr(torch, "cudnn_convolution_relu", again_over_nan)
    with tuned_cudnn():
        for count in (4, 128):
            engine.check(count)
    assert set(agreed) == {True}


@pytest.mark.parametrize("urgent", [False, True])
def test_a_stream_in_use_is_not_lent_again_when_torchs_pool_comes_round(device, urgent):
    owner = Owner()
    kept = graphs.own_stream(owner, urgent=urgent).cuda_stream
    assert kept not in {graphs.own_stream(Owner(), urgent=urgent).cuda_stream for _ in range(70)}


def test_running_out_of_streams_is_an_error_until_an_owner_is_garbage(monkeypatch):
    host_cuda.install(monkeypatch)
    owner = Owner()
    owner.cycle = owner
    assert len({graphs.own_stream(owner).cuda_stream for _ in range(32)}) == 32
    with pytest.raises(DeviceError, match="too many models"):
        graphs.own_stream(Owner())
    del owner
    graphs.own_stream(Owner())


def test_no_garbage_is_collected_during_a_capture(monkeypatch):
    host_cuda.install(monkeypatch)
    collecting = []

    class Graph:
        def replay(self): ...

    @contextlib.contextmanager
    def capture(*_, **__):
        collecting.append(gc.isenabled())
        yield

    monkeypatch.setattr(torch.cuda, "CUDAGraph", Graph)
    monkeypatch.setattr(torch.cuda, "graph", capture)
    monkeypatch.setattr(Engine, "check", lambda *_: None)
    engine = engine_on(CPU)
    graphs.Replay(engine, (1, 2), graphs.own_stream(engine), search=False)
    assert (collecting, gc.isenabled()) == ([False, False], True)
