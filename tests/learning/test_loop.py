from dataclasses import replace
from functools import partial

import numpy as np
import pytest
import torch
from torch import nn

from fastmargin.errors import ComputeError, DeviceError, InputError, ModelError
from fastmargin.learning import losses
from fastmargin.learning.loop import Checkpoints, Recipe, fit, predict, seeded, step_decay


class Killed(BaseException):
    pass


def examples(count, seed):
    rng = np.random.default_rng(seed)
    labels = np.arange(count) % 2
    return (rng.normal(size=(count, 2, 6, 6)) + labels[:, None, None, None]).astype("f4"), labels


TRAINING, VALIDATION = examples(33, 0), examples(20, 1)
RECIPE = Recipe(
    loss=nn.functional.cross_entropy,
    optimizer=partial(torch.optim.AdamW, lr=0.03, fused=True),
    epochs=5,
    batch_size=16,
    schedule=step_decay((2, 4), 0.5),
    augment=lambda images, labels: (images + 0.1 * torch.randn_like(images), labels),
    metrics={"accuracy": losses.accuracy},
)


def new_network(seed=0):
    with seeded(seed):
        layers = nn.Conv2d(2, 4, 3), nn.BatchNorm2d(4), nn.ReLU(), nn.Dropout(0.2), nn.Flatten()
        return nn.Sequential(*layers, nn.Linear(64, 2))


def run(recipe=RECIPE, training=TRAINING, validation=VALIDATION, network=None, **options):
    network = network or new_network()
    curves = fit(network, training, validation, recipe, **{"device": "cpu", "threads": 1} | options)
    return curves, {name: value.tolist() for name, value in network.state_dict().items()}


def counting(recipe, batches, kill_at=None):
    def augment(*batch):
        if len(batches) == kill_at:
            raise Killed
        batches.append(len(batch[0]))
        return recipe.augment(*batch)

    return replace(recipe, augment=augment)


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def test_it_learns_on_its_schedule_and_repeats_exactly(device):
    curves, weights = run(device=device)
    assert curves.validation["accuracy"][curves.best_epoch] >= 0.9
    assert curves.learning_rate == [0.03, 0.03, 0.015, 0.015, 0.0075]
    assert run(device=device) == (curves, weights)
    assert run(replace(RECIPE, seed=1), device=device)[1] != weights


def test_the_callers_generators_and_settings_neither_matter_nor_change():
    def state():
        return torch.get_rng_state().tolist(), torch.get_num_threads(), torch.is_grad_enabled()

    expected, network = run(threads=2), new_network()
    torch.rand(3)
    with torch.inference_mode(), torch.autocast("cpu"):
        before = state()
        assert run(network=network, threads=2) == expected
        assert state() == before
    assert not network.training
    assert all(each.is_contiguous() and each.grad is None for each in network.parameters())


def test_it_stops_early_and_keeps_the_best_weights():
    contrary = VALIDATION[0], 1 - VALIDATION[1]
    network = new_network()
    curves, _ = run(replace(RECIPE, epochs=50, patience=3), validation=contrary, network=network)
    assert curves.epochs == curves.best_epoch + 4 < 50
    output = predict(network, contrary, batch_size=16, device="cpu", threads=1)
    loss = RECIPE.loss(torch.from_numpy(output), torch.from_numpy(contrary[1]))
    assert loss.item() == pytest.approx(min(curves.validation["loss"]))


def test_without_validation_it_keeps_the_last_weights():
    curves, weights = run(validation=None)
    assert (curves.validation, curves.best_epoch) == ({}, 4)
    assert weights["1.num_batches_tracked"] == 15


def test_batches_are_of_even_size():
    sizes = []
    run(counting(replace(RECIPE, epochs=1), sizes))
    assert sizes == [11, 11, 11]


@pytest.mark.parametrize("precision", ["auto", "fp32"])
@pytest.mark.parametrize(
    "optimizer", [RECIPE.optimizer, partial(torch.optim.SGD, lr=0.05, momentum=0.9)]
)
def test_a_killed_run_resumes_to_the_result_of_an_unbroken_one(tmp_path, precision, optimizer):
    recipe = replace(RECIPE, optimizer=optimizer)
    options = {"checkpoints": Checkpoints(tmp_path, "v1", every_s=0), "precision": precision}
    with pytest.raises(Killed):
        run(counting(recipe, [], kill_at=7), **options)
    expected = run(recipe, precision=precision)
    for batches_left in (9, 0):
        batches = []
        assert run(counting(recipe, batches), **options) == expected
        assert len(batches) == batches_left


@pytest.mark.parametrize(
    "change",
    [
        {"training": (TRAINING[0], 1 - TRAINING[1])},
        {"validation": examples(20, 2)},
        {"network": new_network(1)},
        {"recipe": replace(RECIPE, seed=1)},
        {"recipe": replace(RECIPE, patience=9)},
        {"recipe": replace(RECIPE, optimizer=partial(RECIPE.optimizer, weight_decay=0.5))},
        {"version": "v2"},
    ],
)
def test_a_checkpoint_of_another_run_is_neither_resumed_nor_replaced(tmp_path, change):
    run(checkpoints=Checkpoints(tmp_path, "v1"))
    change, batches = dict(change), []
    checkpoints = Checkpoints(tmp_path, change.pop("version", "v1"))
    run(counting(change.pop("recipe", RECIPE), batches), checkpoints=checkpoints, **change)
    assert len(batches) == 15
    assert len(list(tmp_path.iterdir())) == 2


def test_a_damaged_checkpoint_is_an_error(tmp_path):
    run(checkpoints=Checkpoints(tmp_path, None))
    (path,) = tmp_path.iterdir()
    path.write_bytes(path.read_bytes()[:500])
    with pytest.raises(ModelError, match="Delete this checkpoint"):
        run(checkpoints=Checkpoints(tmp_path, None))


def test_a_value_that_is_not_finite_is_an_error():
    spoiled = np.full_like(TRAINING[0], np.nan), TRAINING[1]
    with pytest.raises(ComputeError, match="training loss is not finite in epoch 1"):
        run(training=spoiled)
    with pytest.raises(ComputeError, match="output is not finite"):
        run(validation=spoiled)
    no_slope = replace(RECIPE, batch_size=99, loss=lambda output, _: (0 * output).sum().sqrt())
    with pytest.raises(ComputeError, match="a weight is not finite"):
        run(no_slope, validation=None)


def test_bad_arguments_are_named():
    with pytest.raises(InputError, match="epochs must be at least 1"):
        replace(RECIPE, epochs=0)
    with pytest.raises(InputError, match="needs a validation set"):
        run(replace(RECIPE, patience=2), validation=None)
    with pytest.raises(InputError, match="training set must be arrays of one length"):
        run(training=(TRAINING[0], TRAINING[1][:5]))
    with pytest.raises(DeviceError, match="auto, fp32 or bf16"):
        run(precision="fp16")
