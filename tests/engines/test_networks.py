import huggingface_hub
import numpy as np
import pytest
import safetensors.torch
import timm
import torch

from fastmargin import WeightsError
from fastmargin.bench.seeded import seeded_network
from fastmargin.duv.backends.base import reference_of
from fastmargin.engines.engine import Engine
from fastmargin.engines.plan import choose
from fastmargin.networks.backbones import feature_network, importance_network
from fastmargin.networks.weights import Weights
from tests import twins


def weights_of(name, state):
    return Weights.of_bytes(name, safetensors.torch.save(state))


@pytest.mark.parametrize("name", ["densenet169", "densenet121.ra_in1k"])
def test_closed_form_grad_cam_equals_the_backward_pass(name, seeded_densenet169, specimen):
    grad_cam = pytest.importorskip("pytorch_grad_cam")
    seeded = name == "densenet169"
    weights = (
        Weights.of_bytes(name, seeded_densenet169.read_bytes())
        if seeded
        else Weights.published(name)
    )
    overview = torch.tensor(twins.normalize(twins.overview(specimen)), dtype=torch.float32)[None]

    network = timm.create_model(name).eval()
    network.load_state_dict(safetensors.torch.load(weights.data))
    backward = grad_cam.GradCAMPlusPlus(network, [network.features.norm5])
    backward.get_target_width_height = lambda _: (7, 7)
    expected = backward(overview.permute(0, 3, 1, 2), targets=None)[0]

    engine = Engine(reference_of(importance_network(weights)), choose("auto", "auto", "fp32"))
    heat = engine(overview.to(engine.plan.device))[0].cpu().numpy()
    assert np.abs((heat - heat.min()) / np.ptp(heat) - expected).max() < 1e-4


def test_a_network_whose_head_is_not_linear_cannot_give_importance():
    weights = weights_of(
        "mobilenetv3_small_050", seeded_network("mobilenetv3_small_050").state_dict()
    )
    with pytest.raises(WeightsError, match="cannot be the importance network"):
        importance_network(weights)


def test_loading_leaves_the_callers_random_state_alone():
    weights = weights_of("resnetblur18", seeded_network("resnetblur18").state_dict())
    before = torch.get_rng_state()
    network = feature_network(weights)
    assert torch.equal(torch.get_rng_state(), before)
    assert network.module(torch.zeros(1, 3, 64, 64)).shape == (1, 512)


@pytest.mark.parametrize(
    ("name", "side", "engine"),
    [
        ("test_vit", 160, "torch"),
        ("test_convnext", 224, "torch"),
        ("test_efficientnet", 224, "onednn"),
        pytest.param("deit_tiny_distilled_patch16_224", 224, "torch", marks=pytest.mark.slow),
    ],
)
def test_any_timm_network_gives_its_own_features(name, side, engine):
    plain = timm.create_model(name).eval()
    with torch.inference_mode(), torch.device("meta"):
        network = feature_network(weights_of(name, plain.state_dict()))
    built = Engine(reference_of(network), choose("cpu", "auto", "fp32"))
    assert (built.side, built.plan.engine) == (side, engine)
    images = torch.randn(2, side, side, 3)
    plain.reset_classifier(0)
    with torch.no_grad():
        torch.testing.assert_close(built(images), plain(images.permute(0, 3, 1, 2)))


def test_a_name_gains_its_tag():
    assert Weights.of_bytes("densenet169", b"").name == "densenet169.tv_in1k"


@pytest.mark.parametrize("name", ["resnet51", "resnet50.nope", "hf-hub:timm/resnet50.tv_in1k", ""])
def test_an_unknown_network_is_named(name):
    with pytest.raises(WeightsError, match="has no network named"):
        Weights.published(name)


def test_a_failed_download_says_what_to_do_and_sends_no_telemetry(monkeypatch):
    seen = []

    def refuse(*_):
        seen.append(huggingface_hub.constants.HF_HUB_DISABLE_TELEMETRY)
        raise ConnectionError

    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_DISABLE_TELEMETRY", False)
    monkeypatch.setattr(huggingface_hub, "try_to_load_from_cache", lambda *_: None)
    monkeypatch.setattr(huggingface_hub, "get_hf_file_metadata", refuse)
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", None)
    with pytest.raises(WeightsError, match=r"cannot download .*densenet169.*--importance-weights"):
        Weights.published("densenet169.tv_in1k")
    assert seen == [True]
    assert not huggingface_hub.constants.HF_HUB_DISABLE_TELEMETRY


def test_cached_weights_are_not_asked_for_again(monkeypatch):
    first = Weights.published("densenet121.ra_in1k")
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", None)
    assert Weights.published("densenet121.ra_in1k") == first


def test_bad_weights_are_named(tmp_path):
    state = seeded_network("resnet18").state_dict()
    torch.save(state, tmp_path / "pickle.pth")
    for weights, cause in [
        (Weights.of_bytes("resnet18", (tmp_path / "pickle.pth").read_bytes()), "never read"),
        (Weights.of_bytes("resnet18", safetensors.torch.save(state)[:-9]), "not a whole"),
        (weights_of("resnet34", state), "not those of a resnet34"),
        (weights_of("resnet18", state | {"bn1.bias": torch.full((64,), torch.nan)}), "not finite"),
    ]:
        with pytest.raises(WeightsError, match=cause):
            feature_network(weights)
