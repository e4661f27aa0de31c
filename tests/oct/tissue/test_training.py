import dataclasses

import numpy as np
import pytest
import safetensors.torch
import torch
from PIL import Image

import fastmargin as fm
from fastmargin.learning.checkpoints import Checkpoint
from fastmargin.learning.curves import Curves
from fastmargin.learning.settings import from_keywords
from fastmargin.learning.trainer import Trainer
from fastmargin.networks.weights import Weights
from fastmargin.oct.tissue import network, reading, training
from fastmargin.oct.tissue.cohort import Cohort
from fastmargin.oct.tissue.settings import Schedule, Settings, training_depths_um


def test_the_defaults_are_the_papers():
    assert training_depths_um(Settings(), Schedule()) == (200, 180, 220)
    recipe = training._recipe(Schedule(), np.arange(3), None, 224)
    optimizer = recipe.optimizer([torch.nn.Parameter(torch.ones(1))])
    assert isinstance(optimizer, torch.optim.AdamW)
    assert (optimizer.defaults["lr"], recipe.batch_size, recipe.patience) == (3e-4, 64, 100)
    after = [Curves(learning_rate=[0] * n) for n in (49, 50, 99, 100)]
    assert [recipe.schedule(curves) for curves in after] == [1, 0.316, 0.316, 0.316**2]


def test_a_model_survives_its_file_and_names_no_patient(oct_model, tmp_path):
    oct_model.save(tmp_path / "a.fmm")
    assert fm.oct.Model.load(tmp_path / "a.fmm") == oct_model
    assert (oct_model.training.synthetic, oct_model.training.patients) == (True, 3)
    assert b"synthetic-1" not in oct_model._members()["model.json"]
    with pytest.raises(fm.ModelError, match="of kind 'oct', not 'duv'"):
        fm.Model.load(tmp_path / "a.fmm")
    with pytest.raises(fm.ModelError, match="fastmargin oct train"):
        fm.oct.Classifier(tmp_path / "missing.fmm")


def test_a_killed_training_resumes_to_the_same_model(oct_table, quick, tmp_path, monkeypatch):
    expected = fm.oct.train(oct_table, **quick)
    write, batches, augment = Checkpoint.write, [], network.augment

    def write_and_die(*arguments):
        write(*arguments)
        raise KeyboardInterrupt

    monkeypatch.setattr(network, "augment", lambda *batch: batches.append(1) or augment(*batch))
    with monkeypatch.context() as patch:
        patch.setattr(Checkpoint, "due", True)
        patch.setattr(Checkpoint, "write", write_and_die)
        with pytest.raises(KeyboardInterrupt):
            fm.oct.train(oct_table, checkpoints=tmp_path, **quick)
    an_epoch = len(batches)
    assert fm.oct.train(oct_table, checkpoints=tmp_path, **quick) == expected
    assert len(batches) == 2 * an_epoch

    other = fm.oct.train(oct_table, checkpoints=tmp_path, loss="cross-entropy", **quick)
    assert len(batches) == 4 * an_epoch
    assert other.weights != expected.weights


def test_nothing_of_a_test_patient_shapes_the_model(oct_table, quick):
    options = {k: v for k, v in quick.items() if k not in ("weights", "precision", "threads")}
    settings, schedule, how = from_keywords(options, Settings, Schedule, reading.Reading)
    examples = Cohort(oct_table, settings, how).examples((200, 180), 1, False)
    initial = training.initial_weights(settings, quick["weights"])
    tuning = training.FineTuning(Trainer(None, "cpu", "fp32", 1, False), schedule, initial)
    rows = np.flatnonzero(examples.specimen != 1)
    expected = tuning.fit(examples, rows, settings, "")
    examples.pixels[examples.specimen == 1] += 50
    examples.label[examples.specimen == 1] = 0
    assert tuning.fit(examples, rows, settings, "") == expected


@pytest.mark.parametrize(("inputs", "channels"), [("oct", 1), ("attenuation", 1), ("both", 2)])
def test_the_network_starts_from_the_given_weights(quick, inputs, channels):
    weights = Weights.of_bytes("test_resnet", quick["weights"].read_bytes())
    state = network.new_network(weights, Settings(inputs, "test_resnet"), 0).state_dict()
    given = safetensors.torch.load(weights.data)
    assert (state["conv1.0.weight"].shape[1], len(state["fc.weight"])) == (channels, 3)
    changed = [key for key in given if not torch.equal(given[key], state[key])]
    assert sorted(key for key in changed if "num_batches" not in key) == [
        "conv1.0.weight",
        "fc.bias",
        "fc.weight",
    ]


def test_a_table_is_not_synthetic_unless_it_says_so(edited_table, quick):
    model = fm.oct.train(edited_table("{1},a"), **quick | {"epochs": 1, "inputs": "attenuation"})
    assert not model.training.synthetic
    assert model.normalization.high[0] < 4  # a root of attenuation, and no decibels


def test_mistakes_are_named_before_any_volume_is_read(edited_table, quick, tmp_path, monkeypatch):
    monkeypatch.delattr(reading, "layers_of")
    Image.fromarray(np.ones((160, 160), np.uint8)).save(tmp_path / "tumour.png")
    Image.fromarray(np.ones((50, 160), np.uint8)).save(tmp_path / "cropped.png")
    fm.oct.Calibration(focus_um=300, rayleigh_um=500).save(tmp_path / "c.json")
    calibrated = {"header": "file,outlines,patient,calibration"}
    for rows, table_options, options, message in [
        (["{1}"], {"header": "file,outlines"}, {}, "needs a column 'patient'"),
        (["{1},a", "{1},b"], {}, {}, "line 3: the same image is of patient a"),
        (["{1},a", "synthetic-2.npy,,b"], {}, {}, "line 3: the outlines is not named"),
        ([f"synthetic-1.npy,{tmp_path}/cropped.png,a"], {}, {}, "line 2: .* is it cropped"),
        ([f"synthetic-1.npy,{tmp_path}/tumour.png,a"], {}, {}, "class adipose or benign_dense"),
        (["{1},a,", f"{{2}},b,{tmp_path}/c.json"], calibrated, {}, "line 2: .* are calibrated"),
        (["{1},a"], {}, {"voxel_um": None}, "line 2: .*--voxel-um"),
        (["{1},a"], {}, {"epoch": 3}, "no setting 'epoch'"),
        (["{1},a"], {}, {"loss": "dice"}, "one of mcc, cross-entropy"),
        (["{1},a"], {}, {"depth_um": 50, "depth_step_um": 40}, "above the surface"),
        (["{1},a"], {}, {"network": "test_vit"}, "not one of timm's ResNets"),
        (["{1},a"], {}, {"network": "resnet18"}, "not those of a resnet18"),
    ]:
        with pytest.raises(fm.FastMarginError, match=message):
            fm.oct.train(edited_table(*rows, **table_options), **quick | options)
    with pytest.raises(fm.InputError, match="2 patients, too few for 10 folds"):
        fm.oct.evaluate(edited_table("{1},a", "{2},b", "{3},a"), **quick)


def test_a_depth_below_the_scan_is_an_error(oct_table, quick):
    with pytest.raises(fm.InputError, match="too few to learn"):
        fm.oct.train(oct_table, **quick | {"depth_um": 900})


def test_weights_of_another_network_are_refused(oct_model):
    other = dataclasses.replace(oct_model, settings=Settings(network="test_resnet", inputs="oct"))
    with pytest.raises(fm.ModelError, match="do not fit"):
        fm.oct.Classifier(other)
