"""The frame of the sister pipelines' predictors, on a small network of our own."""

import dataclasses
import operator
from dataclasses import dataclass

import numpy as np
import pytest
import torch
from torch import nn

import fastmargin as fm
from fastmargin.engines import engine
from fastmargin.engines.plan import choose
from fastmargin.engines.quantized_layers import cpu_has_int8
from fastmargin.engines.reference import Reference
from fastmargin.learning import rounding
from fastmargin.learning.checkpoints import weights_file, with_weights
from fastmargin.learning.network_model import Agreement, NetworkModel, Rounding
from fastmargin.learning.placement import seeded
from fastmargin.learning.trainer import Trainer
from fastmargin.learning.warm import WarmClassifier

needs_int8 = pytest.mark.skipif(not cpu_has_int8(), reason="this processor has no VNNI")


def new_body():
    convs = [each for n in (1, 16, 16) for each in (nn.Conv2d(n, 16, 3), nn.ReLU())]
    return nn.Sequential(*convs, nn.AdaptiveAvgPool2d(1), nn.Flatten())


@dataclass(frozen=True)
class Model(NetworkModel):
    KIND, HOW_TO_GET_ONE = "grey", ""
    cut: float


class Greys(WarmClassifier[Model]):
    """Tells dark images from bright ones."""

    MODEL = Model

    def reference(self):
        return Reference("grey", with_weights(new_body(), self.model.weights, ""), 12, [0], [1])

    def network_input(self, inputs):
        return inputs

    def _head(self, features):
        odds = 40 * (features.sum(1) / self.model.cut - 1)
        return torch.stack([-odds, odds], 1)


def images(levels):
    noise = np.random.default_rng(0).uniform(0.99, 1.01, (len(levels), 12, 12, 1))
    return (np.reshape(levels, (-1, 1, 1, 1)) * noise).astype(np.float32)


@pytest.fixture(scope="module")
def plain_model():
    with seeded(0):
        body = new_body().requires_grad_(False)
    for weight in body.parameters():
        weight.abs_()
    cut = body(torch.full((1, 1, 12, 12), 0.5)).sum()
    return Model(float(cut), weights=weights_file(body))


def measured(model, levels):
    trainer, first = Trainer(None, "cpu", "auto", 1, False), images(np.linspace(0, 0.9, 32))
    return rounding.with_rounding(Greys, model, first, [images(levels)], trainer)


@pytest.fixture(scope="module")
def model(plain_model):
    return measured(plain_model, [0.2, 0.8] * 60)


@needs_int8
def test_auto_takes_int8_and_still_gives_the_labels_of_fp32(model, tmp_path):
    model.save(tmp_path / "a.fmm")
    inputs, found = images([0.1, 0.85, *np.linspace(0.49, 0.51, 400)]), {}
    for precision in ("fp32", "int8", "auto"):
        with Greys(tmp_path / "a.fmm", "cpu", precision) as warm:
            probabilities, rechecked = warm._probabilities(inputs)
        found[precision] = warm.plan.precision, probabilities.argmax(1).tolist(), rechecked
    assert found["auto"][:2] == ("int8", found["fp32"][1])
    assert found["int8"][1] != found["fp32"][1]  # or there would have been nothing to mend
    assert found["int8"][2] == found["fp32"][2] == 0 < found["auto"][2] <= len(inputs) - 2


def test_auto_takes_no_int8_on_little_evidence(plain_model):
    with Greys(measured(plain_model, [0.2, 0.8] * 49), "cpu") as warm:
        assert warm.plan.precision != "int8"


def test_auto_is_fp32_where_most_calls_would_be_made_twice(plain_model):
    with Greys(measured(plain_model, [0.5] * 120), "cpu") as warm:
        assert warm.plan.precision == "fp32"


def test_use_after_closing_or_in_a_forked_child_is_refused(plain_model, monkeypatch):
    with Greys(plain_model, "cpu") as warm, monkeypatch.context() as patch:
        patch.setattr("os.getpid", lambda: -1)
        with pytest.raises(fm.DeviceError, match="fork"):
            warm.outputs(images([0.5]))
    with pytest.raises(fm.DeviceError, match="closed"):
        warm.outputs(images([0.5]))


def test_an_arithmetic_that_changes_labels_is_not_allowed():
    agreement = {"a": Agreement(200, 0.96, 0.1, 0), "b": Agreement(200, 0.97, 0.1, 0)}
    assert Rounding(None, agreement).allowed_arithmetic == ("b",)


def test_auto_is_fp32_for_a_network_that_fails_its_check_in_less(model, monkeypatch):
    if (
        low := choose("cpu", "auto", "auto", model.rounding.allowed_arithmetic).precision
    ) == "fp32":
        pytest.skip("this processor has only fp32")
    monkeypatch.setitem(engine._TOLERANCES, low, -1)
    with Greys(model, "cpu") as warm:
        assert (warm.plan.precision, warm.slack) == ("fp32", 0)
    with pytest.raises(fm.ComputeError, match="self-check"):
        Greys(model, precision=low)


def test_a_second_start_builds_no_network_but_other_weights_do(plain_model, monkeypatch):
    Greys(plain_model, "cpu").close()
    monkeypatch.setattr(Greys, "reference", lambda _: 1 / 0)
    Greys(plain_model, "cpu").close()
    with pytest.raises(ZeroDivisionError):
        Greys(dataclasses.replace(plain_model, weights=weights_file(new_body())), "cpu")


@pytest.mark.parametrize(
    "kind", ["Classifier", "oct.Classifier", "her2.Scorer", "her2.NucleusDetector", "dce.Predictor"]
)
def test_another_pipelines_model_is_refused_by_name(kind, tmp_path):
    fm.confocal.PUBLISHED.save(tmp_path / "tree.fmm")
    for given in (fm.confocal.PUBLISHED, tmp_path / "tree.fmm"):
        with pytest.raises(fm.ModelError, match="confocal"):
            operator.attrgetter(kind)(fm)(given)
