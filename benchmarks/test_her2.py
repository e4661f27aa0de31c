"""HER2 scoring beside eager torch. Xception has seeded weights, which take the real ones' time."""

import dataclasses

import numpy as np
import pytest
import tifffile
import torch

import fastmargin as fm
from benchmarks.sisters import as_if_trained, time_command
from fastmargin.bench.seeded import write_seeded_weights
from fastmargin.her2 import network, synthetic
from fastmargin.her2.explanation import PAPER_LAYERS
from fastmargin.her2.settings import Settings

TILES = 8
PEERS = ("eager", "eager channels-last", "eager channels-last bf16")
WAYS = ("fastmargin auto", "fastmargin fp32", *PEERS)


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    """One step at a small size. Without a flat head, the weights fit any size."""
    folder = tmp_path_factory.mktemp("her2")
    weights = write_seeded_weights("legacy_xception", folder)
    small = fm.her2.train(
        synthetic.write_cohort(folder, 2, 1), weights=weights, input_px=96, epochs=1
    )
    tiles = np.stack([synthetic.synthetic_tile(k % 4, k) for k in range(108)])
    tiles = np.pad(tiles, [(0, 0), (0, 43), (0, 43), (0, 0)], "reflect")
    model = dataclasses.replace(small, settings=Settings())
    return as_if_trained(fm.her2.Scorer, model, np.split(tiles, [8]))


@pytest.fixture(scope="module")
def slide():
    """Tiles of 1,024 px, a third of them glass."""
    return synthetic.synthetic_slide((".0123.", ".3210.")).repeat(4, 0).repeat(4, 1)


def eager(model, way):
    """From uint8 tiles of any size to probabilities, in the batch size that suits a CPU."""
    layout = torch.channels_last if "channels-last" in way else torch.contiguous_format
    module = network.trained_network(model).to(memory_format=layout)
    if "bf16" in way:
        module.bfloat16()

    @torch.inference_mode()
    def probabilities(pixels):
        images = torch.from_numpy(pixels).permute(0, 3, 1, 2)
        if images.shape[2] != 299:
            images = torch.nn.functional.interpolate(images, 299, mode="bilinear", antialias=True)
        images = (images / 127.5 - 1).to(module.head[1].weight.dtype, memory_format=layout)
        return torch.cat([module(each).float().softmax(1) for each in images.split(4)]).numpy()

    return probabilities


def cut(slide):
    tiles = slide.reshape(-1, 1024, slide.shape[1] // 1024, 1024, 3).swapaxes(1, 2)
    return tiles[tiles[:, :, ::16, ::16].mean((2, 3, 4)) < 235]


@pytest.mark.benchmark(group=f"HER2: a slide with {TILES} tiles of tissue, from memory")
@pytest.mark.parametrize("way", WAYS)
def test_slide(benchmark, model, slide, note, way):
    if way in PEERS:
        peer = eager(model, way)
        found = benchmark.pedantic(lambda: peer(cut(slide)), rounds=3, warmup_rounds=1)
    else:
        with fm.her2.Scorer(model, "cpu", way.split()[1]) as scorer:
            result = benchmark.pedantic(
                lambda: scorer.score(slide, pixel_size_um=0.46), rounds=3, warmup_rounds=1
            )
        found = result.tile_probabilities[result.scored]
        note(f"{result.provenance.precision}; {result.rechecked} tiles run again")
    assert len(found) == TILES
    np.testing.assert_allclose(found[:1], eager(model, "eager")(cut(slide)[:1]), atol=0.03)


@pytest.mark.benchmark(group="HER2: one tile's score, and its maps of four layers")
@pytest.mark.parametrize("way", ["fastmargin", "pytorch-grad-cam"])
def test_explain(benchmark, model, slide, way):
    tile = cut(slide)[0]
    if way == "fastmargin":
        with fm.her2.Explainer(model, device="cpu") as explainer:
            found = benchmark.pedantic(explainer.explain, [tile], {"pixel_size_um": 0.46}, rounds=3)
        assert tuple(found.tiles[0].maps) == PAPER_LAYERS
        return
    module = network.trained_network(model).requires_grad_(True)
    layers = [module.features.body.get_submodule(name) for name in PAPER_LAYERS]
    with pytest.importorskip("pytorch_grad_cam").GradCAM(module, layers) as cam:

        def maps():
            image = torch.from_numpy(tile[None]).permute(0, 3, 1, 2)
            small = torch.nn.functional.interpolate(image, 299, mode="bilinear", antialias=True)
            return cam(small / 127.5 - 1, None)

        assert benchmark.pedantic(maps, rounds=3, warmup_rounds=1).shape == (1, 299, 299)


@pytest.mark.parametrize("command", ["score", "explain"])
@pytest.mark.parametrize("tiles", [TILES, 10 * TILES])
def test_command(benchmark, note, tmp_path, model, slide, tiles, command):
    """From a TIFF of JPEG tiles to the report."""
    benchmark.group = f"her2 {command}, the command"
    tall = np.tile(slide, (tiles // TILES, 1, 1))
    tifffile.imwrite(path := tmp_path / "slide.tif", tall, tile=(256, 256), compression="jpeg")
    model.save(saved := tmp_path / "model.fmm")
    words = path, "-m", saved, "-o", tmp_path, "--pixel-size-um", 0.46
    assert "Report" in time_command(benchmark, note, "her2", command, *words)
