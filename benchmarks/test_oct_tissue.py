"""Sub-images to classes, beside eager torch. The data is synthetic, which changes no time."""

import numpy as np
import pytest
import torch

import fastmargin as fm
from benchmarks.sisters import as_if_trained, time_command
from fastmargin.oct.tissue import network, synthetic

VOXEL_UM = (20, 20, 7)


@pytest.fixture(scope="module")
def tissue_model(tmp_path_factory):
    """The paper's ResNet-18, on both images at 224 px, trained for one epoch."""
    table = synthetic.write_cohort(tmp_path_factory.mktemp("oct"), 1, (600, 600))
    model = fm.oct.train(table, voxel_um=VOXEL_UM, scale="db", axes="yxz", epochs=1)
    return as_if_trained(fm.oct.Classifier, model, np.split(sub_images(132), [32]))


def sub_images(count):
    values = np.random.default_rng(0).random((count, 2, 100, 100))
    return (values * [[[33]], [[3]]]).astype(np.float16)


def eager(model, device, dtype):
    """The paper's way, in batches of 64. With a `dtype`, also channels last under autocast."""
    layout = torch.channels_last if dtype else torch.contiguous_format
    resnet = network.trained_network(model).to(device, memory_format=layout)

    @torch.inference_mode()
    def run(pixels):
        out = []
        for batch in torch.from_numpy(pixels).split(64):
            images = network.network_input(batch.to(device), model.normalization, 224)
            with torch.autocast(device, dtype, enabled=dtype is not None):
                out.append(resnet(images.contiguous(memory_format=layout)).float().softmax(1))
        return torch.cat(out).cpu().numpy()

    return run


@pytest.mark.parametrize("runner", ["fastmargin", "eager fp32", "eager half"])
@pytest.mark.parametrize(
    ("device", "count"),
    [("cpu", 16), ("cpu", 200), pytest.param("cuda", 500, marks=pytest.mark.gpu)],
)
def test_sub_images(benchmark, note, tissue_model, device, count, runner):
    """A specimen of the paper's has about 200 sub-images of tissue, and a whole scan 500."""
    benchmark.group = f"{count} OCT sub-images to probabilities, {device}"
    pixels, plain = sub_images(count), eager(tissue_model, device, None)
    half = torch.float16 if device == "cuda" else torch.bfloat16
    with fm.oct.Classifier(tissue_model, device) as classifier:
        runs = {"fastmargin": classifier.probabilities, "eager fp32": plain}
        run = runs.get(runner) or eager(tissue_model, device, half)
        rounds = 50 if device == "cuda" else 1 + 100 // count
        run(pixels if device == "cuda" else pixels[:16])
        found = benchmark.pedantic(run, (pixels,), rounds=rounds)
    assert found[:8] == pytest.approx(plain(pixels[:8]), abs=0.03)
    if (device, runner) == ("cuda", "fastmargin") and benchmark.stats:
        note(f"{1000 * benchmark.stats['median']:.1f} ms, where the aim on an H100 is 15 ms")


@pytest.mark.benchmark(group="an OCT volume to its map of classes")
@pytest.mark.parametrize("way", ["function", "command"])
@pytest.mark.parametrize("specimens", [1, 10])
def test_volume(benchmark, note, tmp_path, tissue_model, specimens, way):
    """Each is 10 × 10 mm, and 24 Mvoxel."""
    one, _ = synthetic.synthetic_specimen((500, 500), voxel_um=VOXEL_UM)
    volume = np.tile(one, (specimens, 1, 1))
    if way == "function":
        with fm.oct.Classifier(tissue_model) as classifier:
            options = {"voxel_um": VOXEL_UM, "scale": "db"}
            result = benchmark.pedantic(classifier.classify, (volume,), options, rounds=2)
        note(f"{result.counts}; {result.timings}; {result.provenance.precision}")
        assert result.coverage > 0.5
        return
    np.save(path := tmp_path / "scan.npy", volume)
    tissue_model.save(model := tmp_path / "model.fmm")
    words = path, "-m", model, "-o", tmp_path, "--voxel-um", *VOXEL_UM, "--scale", "db"
    assert "Report" in time_command(benchmark, note, "oct", "classify", *words, "--axes", "yxz")
