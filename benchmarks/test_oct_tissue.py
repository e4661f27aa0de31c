"""Sub-images to classes, beside eager torch. The data is synthetic, which changes no time."""

import numpy as np
import pytest
import torch

import fastmargin as fm
from fastmargin.oct.tissue import network, synthetic

VOXEL_UM = (20, 20, 7)


@pytest.fixture(scope="module")
def tissue_model(tmp_path_factory):
    """The paper's ResNet-18, on both images at 224 px, trained for one epoch."""
    table = synthetic.write_cohort(tmp_path_factory.mktemp("oct"), 1, (600, 600))
    return fm.oct.train(table, voxel_um=VOXEL_UM, scale="db", axes="yxz", epochs=1)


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
        rounds = 50 if device == "cuda" else 2 + 100 // count
        found = benchmark.pedantic(run, (pixels,), rounds=rounds, warmup_rounds=1)
    assert found[:8] == pytest.approx(plain(pixels[:8]), abs=0.03)
    if (device, runner) == ("cuda", "fastmargin") and benchmark.stats:
        note(f"{1000 * benchmark.stats['median']:.1f} ms, where the aim on an H100 is 15 ms")


def test_volume(benchmark, note, tissue_model):
    volume, _ = synthetic.synthetic_specimen((1000, 1000), voxel_um=VOXEL_UM)
    benchmark.group = "a 20 × 20 mm OCT volume of 96 Mvoxel to its map of classes"
    with fm.oct.Classifier(tissue_model) as classifier:
        options = {"voxel_um": VOXEL_UM, "scale": "db"}
        result = benchmark.pedantic(classifier.classify, (volume,), options, rounds=3)
    note(f"{result.counts}; {result.timings}")
    assert result.coverage > 0.8
