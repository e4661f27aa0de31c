import numpy as np
import pytest
import torch
from torch import nn

import fastmargin as fm
from fastmargin.bench.seeded import seeded_network
from fastmargin.her2 import network
from fastmargin.her2.explanation import PAPER_LAYERS
from fastmargin.her2.settings import Settings
from fastmargin.her2.synthetic import PIXEL_UM, synthetic_slide, synthetic_tile
from fastmargin.learning.placement import seeded
from fastmargin.networks.grad_cam import grad_cam
from fastmargin.ops.gather import resized_rgb


def peers_map(module, images, layer, target):
    peer = pytest.importorskip("pytorch_grad_cam")
    with peer.GradCAM(module.requires_grad_(True), [layer]) as cam:
        return cam(images, [lambda logits: logits[target]])


def network_input(pixels, settings):
    seen = resized_rgb(pixels, (settings.input_px,) * 2, "rgb", 1)
    return network.normalize(torch.from_numpy(seen[None]), settings).permute(0, 3, 1, 2)


@pytest.mark.slow
def test_xceptions_maps_at_the_papers_layers_are_pytorch_grad_cams():
    with seeded(0):
        body = seeded_network("legacy_xception", num_classes=0)
        module = network.Network(body, Settings(), 4).eval()
    layers = {name: body.get_submodule(name) for name in PAPER_LAYERS}
    images = network_input(synthetic_tile(2, 0), Settings())
    found = grad_cam(module, images, layers, 2)
    for name, layer in layers.items():
        assert found[name].max() > 0.99
        np.testing.assert_allclose(found[name], peers_map(module, images, layer, 2), atol=1e-4)


def test_a_slides_likeliest_tiles_get_pytorch_grad_cams_maps(her2_model):
    slide = synthetic_slide(("0.", "13"))
    with torch.inference_mode():
        found = fm.her2.explain(slide, her2_model, target="3+", tiles=2, pixel_size_um=PIXEL_UM)
    first, second = found.tiles
    assert (first.row, first.col, first.y, first.x) == (1, 1, 256, 256)
    assert first.probability > second.probability
    np.testing.assert_array_equal(first.pixels, slide[256:, 256:])
    assert found.layers == ("act1", "layer2", "layer3", "layer4")
    assert len(first.flat_layers) < 3
    module = network.trained_network(her2_model)
    images = network_input(first.pixels, her2_model.settings)
    for name, heat in first.maps.items():
        expected = peers_map(module, images, module.features.body.get_submodule(name), 3)
        np.testing.assert_allclose(heat, expected[0], atol=1e-4)
    np.testing.assert_array_equal(first.region, first.maps["layer4"] >= 0.5)


def test_a_map_is_of_its_layers_own_output_though_the_next_works_in_place():
    def maps(inplace):
        with seeded(1):
            layers = nn.Conv2d(3, 4, 3), nn.ReLU(inplace), nn.Flatten(), nn.Linear(144, 2)
            return grad_cam(nn.Sequential(*layers), torch.randn(1, 3, 8, 8), {"a": layers[0]}, 0)

    assert maps(False)["a"].any()
    assert torch.equal(maps(True)["a"], maps(False)["a"])


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"layers": ["layer5"]}, "nearest names are layer"),
        ({"layers": ["fc"]}, "runs 0 times"),
        ({"layers": []}, "at least one"),
        ({"target": "4+"}, "target must be"),
        ({"at": (0, 1)}, "no tile with tissue"),
        ({"at": (7, 0)}, "among 1 × 2"),
        ({"nuclei": "2D_versatile_he"}, "NucleusDetector"),
    ],
)
def test_bad_requests_are_refused(her2_model, options, cause):
    with pytest.raises(fm.InputError, match=cause):
        fm.her2.explain(synthetic_slide(("2.",)), her2_model, pixel_size_um=PIXEL_UM, **options)


def test_a_mixed_slide_shows_its_map_and_explains_its_highest_tile(her2_model, tmp_path):
    found = fm.her2.explain(synthetic_slide(("00003",)), her2_model, pixel_size_um=PIXEL_UM)
    assert (found.result.label, found.result.reason) == ("indeterminate", "mixed")
    assert (found.tiles[0].col, found.tiles[0].target) == (4, found.result.highest)
    page = (fm.report.her2.write_report(found, tmp_path) / "report.html").read_text()
    assert "share of tissue" in page


def test_a_blank_slide_has_nothing_to_explain(her2_model):
    found = fm.her2.explain(synthetic_slide((".",)), her2_model, pixel_size_um=PIXEL_UM)
    assert (found.tiles, found.to_dict()["result"]["label"]) == ((), "indeterminate")
