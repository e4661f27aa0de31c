import dataclasses
import shutil

import numpy as np
import pytest
import timm
import torch
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from sklearn import metrics
from torch import nn

import fastmargin as fm
from fastmargin.engines.quantized_layers import cpu_has_int8
from fastmargin.her2 import figures, network, training
from fastmargin.her2.settings import SCORES, VARIANTS, Schedule, Settings, of_variant
from fastmargin.learning import rounding
from fastmargin.networks.weights import config


def xception(**settings):
    with torch.device("meta"):
        return network.Network(
            timm.create_model("legacy_xception", num_classes=0).eval(), Settings(**settings), 4
        )


def test_the_heads_parameter_counts_are_the_papers():
    head = xception().head
    # Keras counts a batch norm's running mean and variance.
    counts = [sum(v.numel() for v in layer.state_dict().values() if v.ndim) for layer in head]
    assert list(filter(None, counts)) == [2_098_176, 4096, 524_800, 2048, 65_664, 516]
    block = [nn.Dropout, nn.Linear, nn.SiLU]
    assert [type(layer) for layer in head] == [*(*block, nn.BatchNorm1d) * 2, *block, nn.Linear]
    assert {layer.p for layer in head if isinstance(layer, nn.Dropout)} == {0.3}


def test_the_variants_are_timms_networks_with_the_papers_changes():
    assert of_variant("he-her2net", {}) == (Settings(), Schedule())
    assert len({of_variant(name, {}) for name in VARIANTS}) == 12
    for name in VARIANTS:
        found = config(of_variant(name, {})[0].network)
        assert found.hf_hub_id or found.url
    assert xception(head="flat").head[0].in_features == 2048 * 10 * 10
    assert of_variant("xception", {"epochs": 2})[1] == Schedule(epochs=2, augmentation="none")


def test_the_default_network_says_how_to_get_its_weights(her2_table):
    if config(Settings().network).hf_hub_id:
        pytest.skip("this timm has them on the hub")
    with pytest.raises(fm.WeightsError, match=r"legacy_xception.*--weights"):
        fm.her2.train(her2_table)


def test_augmentation_shifts_by_a_fifth_and_flips_only_vertically():
    tiles = torch.zeros(200, 50, 50, 3, dtype=torch.uint8)
    tiles[:, 24:26, 24:26, 0] = tiles[:, 19:21, 29:31, 1] = 255
    with training.loop.seeded(0):
        moved, _ = network.augment(tiles, torch.zeros(200))
    places = torch.stack(torch.meshgrid(*[torch.arange(50.0)] * 2, indexing="ij"))
    centre, mark = (
        (moved[:, None, ..., k] * places).sum((2, 3)) / moved[:, None, ..., k].sum((2, 3))
        for k in (0, 1)
    )
    assert ((centre - 24.5).abs().amax(0) - 9.8).abs().max() < 0.3
    assert {tuple(each) for each in (mark - centre).round().tolist()} == {(-5, 5), (5, 5)}


def test_no_patient_is_in_two_of_training_validation_and_testing(her2_table, quick, monkeypatch):
    seen, fit = [], training.FineTuning.fit

    def noting(self, cohort, examples, split, title):
        seen.append([{cohort.files[k].patient for k in each} for each in (split.train, split.test)])
        return fit(self, cohort, examples, split, title)

    monkeypatch.setattr(training.FineTuning, "fit", noting)
    found = fm.her2.evaluate(her2_table, folds=2, **quick)
    assert len({image.file for image in found.images}) == len(found.images) == 32
    for fold, (trained, stopped) in enumerate(seen):
        tested = {image.patient for image in found.images if image.fold == fold}
        assert len(trained | stopped | tested) == len(trained) + len(stopped) + len(tested) == 16


def test_test_images_change_nothing_in_the_model(her2_table, quick):
    def trained(name, held):
        rows = [line + ",train" for line in her2_table.read_text().splitlines()[1:-2]]
        path = her2_table.with_name(name)
        path.write_text("\n".join(["file,label,patient,synthetic,split", *rows, held]))
        return fm.her2.train(path, **quick | {"epochs": 2})

    first = trained("a.csv", "synthetic-images/synthetic-3-3-0.png,3+,held,1,test")
    second = trained("b.csv", "synthetic-images/synthetic-3-3-1.png,0,held,1,test")
    assert first.fingerprint == second.fingerprint


def test_a_trained_model_has_learnt_and_is_evaluated_as_it_scores(her2_table, her2_model, scorer):
    found = fm.her2.evaluate_model(her2_table, her2_model)  # in fp32, as `scorer` is
    trial = found.networks["model"]
    assert trial.figures.weighted_kappa > 0.7
    scored = scorer.score(her2_table.parent / found.images[5].file).probabilities
    np.testing.assert_allclose(trial.probabilities[5], list(scored.values()), atol=1e-5)


def test_a_model_survives_its_file_and_wrong_ones_are_refused(her2_model, her2_path, tmp_path):
    assert fm.her2.Model.load(her2_path) == her2_model
    with pytest.raises(fm.ModelError, match="kind 'her2'"):
        fm.oct.Model.load(her2_path)
    with pytest.raises(fm.ModelError, match="her2 train"):
        fm.her2.Scorer(tmp_path / "none.fmm")
    with pytest.raises(fm.ModelError, match="do not fit"):
        fm.her2.Scorer(dataclasses.replace(her2_model, classes=("a", "b")))


@given(st.integers(0, 2**32 - 1))
def test_kappa_is_scikit_learns(seed):
    truth, said = np.random.default_rng(seed).integers(0, 4, (2, 30))
    matrix = metrics.confusion_matrix(truth, said, labels=range(4))
    expected = metrics.cohen_kappa_score(truth, said, labels=range(4), weights="quadratic")
    assert figures.weighted_kappa(matrix) == pytest.approx(expected)


def test_means_and_pooled_figures_are_scikit_learns():
    rng = np.random.default_rng(0)
    truth, chances = rng.integers(0, 4, 60), rng.dirichlet([0.6] * 4, 60)
    found, hot = figures.figures_of(truth, chances, np.arange(60), SCORES), np.eye(4)[truth]
    means = metrics.precision_recall_fscore_support(truth, chances.argmax(1), average="macro")
    pooled = metrics.precision_recall_fscore_support(hot, chances > 0.5, average="micro")
    assert (found.precision, found.recall) == pytest.approx(means[:2])
    assert found.auc == pytest.approx(metrics.roc_auc_score(hot, chances))
    area = metrics.roc_auc_score(hot, chances, average="micro")
    assert list(found.pooled.values()) == pytest.approx([*pooled[:2], area])


@pytest.mark.skipif(not cpu_has_int8(), reason="this processor has no VNNI")
def test_training_readies_int8_on_tiles_that_it_did_not_calibrate_on(
    her2_table, quick, monkeypatch
):
    monkeypatch.setattr(rounding, "CALIBRATED", 8)
    monkeypatch.setattr(rounding, "LEAST_COMPARED", 8)
    found = fm.her2.train(her2_table, **quick).rounding
    assert (found.calibration.patches, found.agreement["onednn-int8"].inputs) == (8, 24)


def test_files_with_red_and_blue_swapped_are_tested_alike_given_their_channels(
    her2_table, her2_model, tmp_path
):
    table = shutil.copytree(her2_table.parent, tmp_path / "swapped") / her2_table.name
    for line in table.read_text().splitlines()[1:]:
        name = line.split(",")[0]
        pixels = np.asarray(Image.open(her2_table.parent / name))
        Image.fromarray(pixels[..., ::-1]).save(table.parent / name)
    size_um = fm.open_slide(her2_table.parent / name).pixel_size_um
    expected = fm.her2.evaluate_model(her2_table, her2_model)
    found = fm.her2.evaluate_model(table, her2_model, channels=[2, 1, 0], pixel_size_um=size_um)
    assert found.networks["model"].probabilities == expected.networks["model"].probabilities
