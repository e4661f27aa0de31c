"""HER2 scoring beside eager torch. Xception has seeded weights, which take the real ones' time."""

import dataclasses

import numpy as np
import pytest
import torch

import fastmargin as fm
from fastmargin.bench.seeded import write_seeded_weights
from fastmargin.her2 import network, synthetic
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
    return dataclasses.replace(small, settings=Settings())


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
def test_slide(benchmark, model, slide, way):
    if way in PEERS:
        peer = eager(model, way)
        found = benchmark.pedantic(lambda: peer(cut(slide)), rounds=3, warmup_rounds=1)
    else:
        with fm.her2.Scorer(model, "cpu", way.split()[1]) as scorer:
            result = benchmark.pedantic(
                lambda: scorer.score(slide, pixel_size_um=0.46), rounds=3, warmup_rounds=1
            )
        found = result.tile_probabilities[result.scored]
    assert len(found) == TILES
    np.testing.assert_allclose(found[:1], eager(model, "eager")(cut(slide)[:1]), atol=0.03)
