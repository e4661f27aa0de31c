import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
import timm
import torch
from torch import nn

from fastmargin import ComputeError, DeviceError, InputError
from fastmargin.bench.seeded import seeded_network
from fastmargin.engines import fusion, layers
from fastmargin.engines.engine import Engine
from fastmargin.engines.plan import Plan, choose
from fastmargin.engines.reference import Reference
from fastmargin.engines.runner import Runner
from fastmargin.engines.torch_state import exact_float32, single_threaded_workers
from tests import host_cuda
from tests.networks import reference_of

CPU, GPU = torch.device("cpu"), torch.device("cuda", 0)
IMAGES = torch.randn(3, 64, 64, 3, generator=torch.Generator().manual_seed(0))
needs_bf16 = pytest.mark.skipif(
    not torch.ops.mkldnn._is_mkldnn_bf16_supported(), reason="the processor has no bf16"
)


def engine_of(module, plan):
    return Engine(reference_of(module, 64), plan)


def error_of(module, plan):
    engine = engine_of(module, plan)
    images = engine.input_of(IMAGES)
    with torch.no_grad():
        expected = module(IMAGES.permute(0, 3, 1, 2))
    return float((engine(images).cpu() - expected).norm() / expected.norm())


@pytest.fixture(scope="module", params=["resnet50", "resnet18", "densenet169", "mobilenetv2_050"])
def network(request):
    return seeded_network(request.param, num_classes=0)


@pytest.mark.parametrize(
    ("plan", "tolerance"),
    [
        (Plan(CPU, "torch", "fp32"), 1e-5),
        (Plan(CPU, "onednn", "fp32"), 1e-5),
        pytest.param(Plan(CPU, "onednn", "bf16"), 6e-2, marks=needs_bf16),
        pytest.param(Plan(GPU, "torch", "fp32"), 1e-5, marks=pytest.mark.gpu),
        pytest.param(Plan(GPU, "cudnn", "fp32"), 1e-5, marks=pytest.mark.gpu),
        pytest.param(Plan(GPU, "cudnn", "fp16"), 1e-2, marks=pytest.mark.gpu),
    ],
)
def test_engines_compute_the_plain_network(network, plan, tolerance):
    assert error_of(network, plan) < tolerance


def test_the_cudnn_graph_with_its_padded_stem_is_right_on_the_host(monkeypatch):
    host_cuda.install(monkeypatch)
    network, plan = seeded_network("resnet18", num_classes=0), Plan(CPU, "cudnn", "fp16")
    assert engine_of(network, plan).channels == 4
    assert error_of(network, plan) < 1e-2


class Branching(nn.Module):
    def forward(self, x):
        return x.flatten(1) if x.sum() > 0 else -x.flatten(1)


@pytest.mark.parametrize(
    ("module", "cause"), [(Branching(), "cannot be traced"), (nn.Conv2d(3, 8, 1), "no convolution")]
)
def test_what_cannot_be_fused_runs_plain_unless_the_engine_was_named(module, cause):
    assert engine_of(module, choose("cpu", "auto", "fp32")).plan.engine == "torch"
    with pytest.raises(DeviceError, match=cause):
        engine_of(module, choose("cpu", "onednn", "fp32"))


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
@pytest.mark.parametrize("channels", [1, 2])
def test_a_runner_gives_each_of_many_inputs_its_own_output(device, channels):
    module = timm.create_model("test_resnet", in_chans=channels, num_classes=3).eval()
    reference = Reference("net", module, 45, (0.5,) * channels, (0.25,) * channels)
    images = torch.randn(131, 45, 45, channels, generator=torch.Generator().manual_seed(0))
    with Runner(reference, choose(device, "auto", "fp32"), 2) as runner, torch.no_grad():
        expected = module(images.permute(0, 3, 1, 2))
        torch.testing.assert_close(torch.from_numpy(runner(images.numpy())), expected)
        assert runner(images.numpy()[:0]).shape == (0, 3)
        with pytest.raises(InputError, match="must have shape"):
            runner(images.numpy()[:, 1:])


def test_a_runner_for_images_of_any_size_captures_no_graph(monkeypatch):
    on_host = engine_of(nn.Conv2d(3, 8, 1), choose("cpu", "torch", "fp32"))
    monkeypatch.setattr("fastmargin.engines.runner.Engine", lambda *_: on_host)
    monkeypatch.delattr("fastmargin.engines.runner.Replay")
    with Runner(None, Plan(GPU, "cudnn", "fp32"), any_size=True) as runner:
        found = runner.submit(IMAGES[0, :9].numpy(), torch.Tensor.float, torch.Tensor.size)
        assert found.result() == (8, 9, 64)


def test_resnet50_is_left_with_fused_layers_only():
    fused = fusion.fuse(seeded_network("resnet50", num_classes=0), layers.OneDnnConv)
    calls = [fused.get_submodule(n.target) for n in fused.graph.nodes if n.op == "call_module"]
    convs = [call for call in calls if isinstance(call, layers.OneDnnConv)]
    others = [type(call) for call in calls if call not in convs]
    assert others == [layers.ReluMaxPool, nn.AdaptiveAvgPool2d, nn.Flatten]
    assert (len(convs), sum(c.relu for c in convs)) == (53, 49)
    assert sum(c.residual_is_spent for c in convs) == 16


class Tangle(nn.Module):
    """Values with several readers, none of which a fusion may change or overwrite."""

    def __init__(self):
        super().__init__()
        self.a, self.b, self.c, self.d = (nn.Conv2d(n, 8, 3, padding=1) for n in (3, 8, 8, 8))
        self.norm, self.relu = nn.BatchNorm2d(8), nn.ReLU()
        self.norm.running_var.fill_(4)

    def forward(self, x):
        first = self.a(x)
        normed = self.relu(self.norm(first))
        shared = self.relu(self.b(normed))
        summed = self.relu(self.c(first) + shared)
        twice = self.relu(self.d(summed) + summed)
        pooled = self.relu(self.b(twice) + shared.mean((2, 3), keepdim=True))
        return torch.cat([first, shared, twice, pooled], 1).flatten(1)


def test_values_with_several_readers_survive_fusion():
    assert error_of(Tangle().eval(), Plan(CPU, "onednn", "fp32")) < 1e-5


@pytest.mark.parametrize("fault", [lambda maps: maps * 1.01, lambda maps: maps * torch.nan])
def test_a_faulty_layer_fails_the_self_check(monkeypatch, fault):
    engine = engine_of(seeded_network("resnet18", num_classes=0), Plan(CPU, "onednn", "fp32"))
    engine.check(3)
    right = layers.ReluMaxPool.forward
    monkeypatch.setattr(layers.ReluMaxPool, "forward", lambda self, x: fault(right(self, x)))
    with pytest.raises(ComputeError, match="self-check failed: net on onednn in fp32"):
        engine.check(3)


def test_fusing_does_not_disturb_networks_on_other_threads():
    other, outputs = nn.Linear(2, 2), []

    class Pausing(nn.Module):
        def forward(self, x):
            thread = threading.Thread(target=lambda: outputs.append(other(torch.ones(2))))
            thread.start()
            thread.join()
            return x

    fusion.fuse(nn.Sequential(Pausing(), nn.Conv2d(3, 8, 1), nn.ReLU()), layers.OneDnnConv)
    assert torch.equal(outputs[0], other(torch.ones(2)))


def test_the_hosts_rounding_settings_are_overridden_and_given_back():
    engine = engine_of(seeded_network("resnet18", num_classes=0), Plan(CPU, "torch", "fp32"))
    convolutions = torch.backends.mkldnn.conv
    convolutions.fp32_precision = "bf16"
    try:
        with torch.autocast("cpu"):
            under_rounding = engine(IMAGES)
        assert convolutions.fp32_precision == "bf16"
    finally:
        convolutions.fp32_precision = "none"
    assert torch.equal(under_rounding, engine(IMAGES))


def test_tf32_is_off_only_inside():
    with exact_float32["cuda"](), exact_float32["cuda"]():
        assert torch.backends.cudnn.conv.fp32_precision == "ieee"
    assert torch.backends.cudnn.allow_tf32
    assert torch.backends.cudnn.fp32_precision == "none"


@pytest.mark.gpu
def test_cudnn_ignores_what_was_in_its_output_before():
    """torch hands it the uninitialised output as a residual of weight zero."""
    network, plan = seeded_network("resnet18", num_classes=0), Plan(GPU, "cudnn", "fp16")
    for size in (2**16, 2**19, 2**27):
        blocks = [torch.full((size,), torch.nan, dtype=torch.half, device=GPU) for _ in range(16)]
        del blocks
    assert error_of(network, plan) < 1e-2


def test_workers_use_one_thread_and_leave_other_threads_alone():
    before = torch.get_num_threads()
    with single_threaded_workers(3) as pool:
        assert set(pool.map(lambda _: torch.get_num_threads(), range(30))) == {1}
    with ThreadPoolExecutor(1) as later:
        assert later.submit(torch.get_num_threads).result() == torch.get_num_threads() == before
