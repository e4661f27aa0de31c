"""ONNX graphs, real builds with no GPU, and the run time: on a stand-in, and for real on a GPU."""

import dataclasses
import functools
import json
import math
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import pytest
import tensorrt_rtx
import torch
from torch import nn

import fastmargin as fm
from fastmargin.bench.seeded import seeded_network
from fastmargin.cli import main
from fastmargin.duv import compiling
from fastmargin.duv.backends import cuda
from fastmargin.engines import compiled, fusion, onnx_graph, race, tensorrt
from fastmargin.engines.calibrating import calibrate
from fastmargin.engines.engine import Engine
from fastmargin.engines.layers import FusedConv
from fastmargin.engines.plan import Plan, choose, low_precision_plans
from fastmargin.engines.quantization import quantize
from fastmargin.engines.quantized_layers import FP8, INT8
from fastmargin.engines.reference import Reference, run
from fastmargin.io.cache import ArrayCache
from fastmargin.networks.grad_cam import GradCamPlusPlus
from tests import host_tensorrt
from tests.features import features_of
from tests.networks import reference_of, small_resnet, smooth_images

CPU = torch.device("cpu")
FP32 = Plan(CPU, "tensorrt", "fp32")
AUTO = Plan(CPU, "torch", "fp32", True, ("fp32",))


@pytest.fixture(scope="module")
def small():
    return reference_of(small_resnet(), 32)


@pytest.fixture(scope="module")
def small_graph(small):
    return graph_of(small, "fp32")


@pytest.fixture
def trt(monkeypatch, tmp_path):
    monkeypatch.setenv("FASTMARGIN_CACHE", str(tmp_path))
    return host_tensorrt.install(monkeypatch)


@pytest.fixture
def quick_export(monkeypatch, small_graph):
    monkeypatch.setattr(onnx_graph, "export", lambda *_: small_graph)


def network_of(reference, precision):
    network = fusion.fuse(reference.clone(), FusedConv)
    if kind := {"int8": INT8, "fp8": FP8}.get(precision):
        quantize(network, calibrate(reference, smooth_images(4, reference.side), 1), kind, kind)
    return network


@functools.cache
def graph_of(reference, precision):
    network = network_of(reference, precision)
    dtype = torch.float16 if precision == "fp16" else torch.float32
    return onnx_graph.export("net", network, reference.probe.shape[1:], dtype)


def check_and_build(reference, precision, tolerance):
    graph = graph_of(reference, precision)
    model = onnx.load_from_string(graph)
    onnx.checker.check_model(model, full_check=True)
    images = smooth_images(3, reference.side)  # it was exported with two
    given = images.half() if precision == "fp16" else images
    found, expected = host_tensorrt.evaluate(model, given.numpy()), run(reference.module, images)
    assert found.dtype == np.float32
    assert np.linalg.norm(found - expected.numpy()) <= tolerance * expected.norm()
    if precision in ("int8", "fp8"):
        simulated = run(network_of(reference, precision), images)
        assert np.linalg.norm(found - simulated.numpy()) <= tolerance / 3 * expected.norm()
        makers = {output: node.op_type for node in model.graph.node for output in node.output}
        operands = [
            o for node in model.graph.node if node.op_type == "Conv" for o in node.input[:2]
        ]
        rounded = operands[2:] if precision == "fp8" else operands  # its first layer is left out
        assert {makers.get(operand) for operand in rounded} == {"DequantizeLinear"}
    built = tensorrt.build(tensorrt_rtx, "net", graph, 128, exact=precision == "fp32")
    assert len(built) > reference.weight_count() / 2


@pytest.mark.parametrize(
    ("precision", "tolerance"), [("fp32", 1e-5), ("fp16", 5e-3), ("int8", 0.03), ("fp8", 0.15)]
)
def test_a_graph_computes_its_network_and_tensorrt_builds_it(small, precision, tolerance):
    check_and_build(small, precision, tolerance)


@pytest.mark.slow
@pytest.mark.parametrize(("precision", "tolerance"), [("fp16", 5e-3), ("int8", 0.1)])
def test_resnet50_is_exported_and_built(precision, tolerance):
    network = seeded_network("resnet50", num_classes=0)
    check_and_build(reference_of(network, 224), precision, tolerance)


@pytest.mark.slow
def test_the_importance_map_of_densenet169_is_exported_and_built():
    network = GradCamPlusPlus(seeded_network("densenet169"), "densenet169").eval()
    check_and_build(reference_of(network, 224), "fp32", 1e-4)


def test_tensorrts_refusal_is_an_error_and_prints_nothing(capfd):
    with pytest.raises(fm.DeviceError, match="cannot read the graph of net"):
        tensorrt.build(tensorrt_rtx, "net", b"no graph", 1, exact=True)
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize("name", ["IExecutionContext", "IRuntimeConfig", "ICudaEngine", "Runtime"])
def test_the_stand_in_has_only_the_real_librarys_calls(name):
    ours = {member for member in dir(getattr(host_tensorrt, name)) if member[0] != "_"}
    assert ours <= set(dir(getattr(tensorrt_rtx, name)))


@pytest.mark.parametrize("is_rtx", [True, False])
def test_an_engine_takes_any_batch_up_to_its_largest(trt, quick_export, small, is_rtx):
    if not is_rtx:
        del trt.CudaGraphStrategy
    engine = Engine(small, FP32, batch=3)
    assert engine.capturable != is_rtx
    for count in (3, 1, 3):
        engine.check(count)
    with pytest.raises(fm.DeviceError, match=r"could not take \(4, 32"):
        engine.check(4)


def test_an_engine_is_built_once_among_all_who_want_it(trt, quick_export, small):
    with ThreadPoolExecutor(3) as pool:
        list(pool.map(lambda _: Engine(small, FP32), range(3)))
    assert len(trt.builds) == 1


def test_the_key_covers_all_that_shapes_an_engine(trt, small, monkeypatch):
    def key(reference=small, precision="fp32", batch=1, calibration=None):
        plan = dataclasses.replace(FP32, precision=precision)
        return compiled.Entry(reference, plan, batch, calibration).key

    other = reference_of(small_resnet(), 32)
    assert key(reference_of(other.module, 32)) == key()
    next(other.module.parameters()).data[0] += 1
    keys = [key(), key(other), key(reference_of(small.module, 48)), key(batch=2)]
    keys += [key(precision="fp16")]
    keys += [key(small, "int8", 1, calibrate(small, smooth_images(n, 32), 1)) for n in (1, 2)]
    trt.__version__ = "2"
    keys += [key()]
    monkeypatch.setattr(torch.cuda, "get_device_name", lambda gpu: "another GPU")
    assert len({*keys, key()}) == len(keys) + 1


@pytest.mark.parametrize("harm", ["cut short", "a changed byte", "refused by TensorRT"])
def test_a_damaged_or_stale_entry_is_rebuilt(trt, quick_export, small, harm):
    Engine(small, FP32)
    (file,) = compiled.folder().glob("*.fmcache")
    data = bytearray(file.read_bytes())
    data[len(data) // 2] ^= 1
    file.write_bytes(data[:999] if harm == "cut short" else data)
    if harm == "refused by TensorRT":
        ArrayCache(file.parent).put(file.stem, {"engine": np.zeros(9, np.uint8)})
    for _ in range(2):
        Engine(small, FP32).check(1)
    assert len(trt.builds) == 2


@pytest.mark.parametrize(("seconds", "winner"), [((2, 1), "tensorrt"), ((1, 2), "torch")])
def test_auto_takes_the_faster_only_once_both_are_timed(
    trt, quick_export, small, monkeypatch, seconds, winner
):
    Engine(small, FP32, batch=2)
    assert compiled.fastest(small, AUTO, 2, None) == AUTO
    times = iter(seconds)
    monkeypatch.setattr(race, "_time", lambda replay: next(times))
    trials = race.race(small, AUTO, (1, 2), None)
    assert [trial.images_per_s for trial in trials] == [3 / each for each in seconds]
    assert [trial.engine for trial in trials if trial.chosen] == [winner]
    assert compiled.fastest(small, AUTO, 2, None).engine == winner
    trt.__version__ = "2"
    assert compiled.fastest(small, AUTO, 2, None) == AUTO


def test_an_engine_that_fails_its_check_is_reported_and_never_chosen(trt, quick_export, small):
    layers = nn.Conv2d(3, small.expected.shape[1], 32), nn.ReLU(), nn.Flatten()
    other = Reference("net", nn.Sequential(*layers).eval(), 32, small.mean, small.std)
    compiled.Entry(other, FP32, 1, None).keep_seconds(0)
    plain, wrong = race.race(other, AUTO, (1,), None)
    assert (plain.chosen, wrong.chosen, wrong.images_per_s) == (True, False, None)
    assert "self-check failed" in wrong.failure
    assert compiled.Entry(other, FP32, 1, None).seconds() == math.inf


def test_an_unwritable_cache_stops_compiling_before_it_builds(trt, small, tmp_path):
    (tmp_path / "engines").touch()
    with pytest.raises(fm.OutputError, match="FASTMARGIN_CACHE"):
        race.race(small, AUTO, (1,), None)
    assert not trt.builds


def test_after_the_command_the_backend_runs_on_tensorrt(
    trt, tiny_model, tmp_path, monkeypatch, capsys
):
    def features():
        backend = cuda.CudaBackend(AUTO, 1, tiny_model.networks()[0], None)
        image = fm.duv.synthetic_specimen(300, 300, fill=1)
        return backend.plan.engine, features_of(image, backend, tiny_model.settings)[1]

    monkeypatch.setattr(cuda, "GRAPH_SIZES", (1, 4))
    monkeypatch.setattr(compiling, "choose", lambda *_: AUTO)
    monkeypatch.setattr(race, "_time", lambda replay: 2 if replay.engine.plan == AUTO else 1)
    before = features()
    tiny_model.save(tmp_path / "model.fmm")
    assert main(["compile", "--model", str(tmp_path / "model.fmm"), "--json"]) == 0
    trials = [json.loads(line) for line in capsys.readouterr().out.splitlines()]
    assert [(t["engine"], t["chosen"]) for t in trials[:2]] == [
        ("torch", False),
        ("tensorrt", True),
    ]
    after = features()
    assert (before[0], after[0], len(trt.builds)) == ("torch", "tensorrt", 1)
    np.testing.assert_allclose(after[1], before[1], atol=1e-4)


def test_compiling_for_the_cpu_is_refused(tiny_model):
    with pytest.raises(fm.DeviceError, match="do not go together"):
        compiling.compile_engines(tiny_model, "cpu")


@pytest.fixture
def real_tensorrt():
    if len(low_precision_plans(torch.device("cuda", 0))) <= len(low_precision_plans(CPU)):
        pytest.skip("needs a TensorRT that runs on this GPU")


@pytest.mark.gpu
@pytest.mark.slow
@pytest.mark.parametrize("precision", ["fp32", "fp16", "int8", "fp8"])
def test_on_a_gpu_tensorrt_gives_the_cpus_probabilities(real_tensorrt, model, specimen, precision):
    if precision == "fp8" and torch.cuda.get_device_capability() < (8, 9):
        pytest.skip("needs a GPU with fp8")
    with fm.Classifier(model, "cuda", precision, "tensorrt") as classifier:
        found = classifier.classify(specimen)
    expected = fm.classify_wsi(specimen, model, "cpu", "fp32")
    assert (found.provenance.engine, found.provenance.precision) == ("tensorrt", precision)
    assert (found.patches.malignant == expected.patches.malignant).mean() >= 0.9
    np.testing.assert_allclose(found.importance_map, expected.importance_map, atol=1e-3)


@pytest.mark.gpu
@pytest.mark.slow
def test_on_a_gpu_auto_takes_what_compiling_chose(real_tensorrt, model, monkeypatch, tmp_path):
    monkeypatch.setenv("FASTMARGIN_CACHE", str(tmp_path))
    trials = compiling.compile_engines(model)
    assert not any(trial.failure for trial in trials)
    chosen = next(trial for trial in trials if trial.chosen)
    with fm.Classifier(model, choose("cuda", "auto", "auto").device) as classifier:
        made = classifier.provenance
    assert (made.engine, made.precision) == (chosen.engine, chosen.precision)
