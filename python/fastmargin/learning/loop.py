"""The training loop of every pipeline.

A set of examples is a tuple of NumPy arrays of one length, which may be memory-mapped. A batch of
each becomes a tensor on the device and passes through `augment` (in training only) and `prepare`.
Each takes the tensors as arguments and returns a tuple. The first that comes out is the network's
input, and the rest are targets: `loss(network(first), *rest)`.

Augmentation draws from torch's global generator, as dropout does. Each epoch seeds it afresh, so a
run repeats exactly, broken or not, on the same machine with the same number of threads.
"""

import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import TypeAlias

import numpy as np
import torch
from torch import Tensor, nn
from torch.optim import Optimizer

from fastmargin.errors import ComputeError, InputError
from fastmargin.io import model_file
from fastmargin.learning import checkpoints as saving
from fastmargin.learning.checkpoints import Checkpoint, Checkpoints, Weights
from fastmargin.learning.curves import Curves
from fastmargin.learning.placement import Placement, place, running, seeded
from fastmargin.learning.progress import bar

__all__ = ["Checkpoints", "Curves", "Recipe", "fit", "predict", "seeded", "step_decay"]

Examples: TypeAlias = tuple[np.ndarray, ...]
Transform: TypeAlias = Callable[..., tuple[Tensor, ...]]
Measure: TypeAlias = Callable[..., Tensor]  # of an output and its targets, one number


def _unchanged(*batch: Tensor) -> tuple[Tensor, ...]:
    return batch


@dataclass(frozen=True, kw_only=True)
class Recipe:
    loss: Measure
    optimizer: Callable[[list[nn.Parameter]], Optimizer]
    epochs: int  # at most
    batch_size: int  # at most; an epoch's batches differ in size by no more than one
    patience: int | None = None  # stop after this many epochs with no lower validation loss
    # The factor on the optimiser's learning rates in the next epoch, given the curves so far.
    schedule: Callable[[Curves], float] = lambda _: 1.0
    augment: Transform = _unchanged
    prepare: Transform = _unchanged
    metrics: Mapping[str, Measure] = field(default_factory=dict)
    seed: int = 0

    def __post_init__(self) -> None:
        for name, least in (("epochs", 1), ("batch_size", 1), ("patience", 1), ("seed", 0)):
            value = getattr(self, name)
            if value is not None and value < least:
                raise InputError(f"{name} must be at least {least}, not {value}")


def step_decay(after_epochs: tuple[int, ...], factor: float) -> Callable[[Curves], float]:
    return lambda curves: factor ** sum(curves.epochs >= each for each in after_epochs)


def fit(
    network: nn.Module,
    training: Examples,
    validation: Examples | None,
    recipe: Recipe,
    *,
    device: str | torch.device = "auto",
    precision: str = "auto",
    threads: int | None = None,
    checkpoints: Checkpoints | None = None,
    progress: bool | None = False,
    title: str = "training",
) -> Curves:
    """Train the network in place, and leave it with the weights of its best epoch.

    With `checkpoints`, the same call goes on from where it was stopped, or returns at once if it
    had finished.
    """
    _check("training", training)
    if validation is not None:
        _check("validation", validation)
    elif recipe.patience is not None:
        raise InputError("early stopping needs a validation set")
    placement = place(device, precision)
    with running(network, placement, threads):
        run = _Run(network, training, validation, recipe, placement)
        checkpoint = None if checkpoints is None else run.resume(checkpoints)
        batches = math.ceil(len(training[0]) / recipe.batch_size)
        total, done = recipe.epochs * batches, run.curves.epochs * batches
        with bar(None, title, progress, total=total, initial=done, unit="batch") as shown:
            while not run.finished:
                run.epoch(shown.update)
                losses = (run.curves.validation or run.curves.training)["loss"]
                shown.set_postfix(epoch=len(losses), loss=losses[-1], best=min(losses))
                if checkpoint is not None and (checkpoint.due or run.finished):
                    run.save(checkpoint)
            shown.total = shown.n
        network.load_state_dict(run.best)
    return run.curves


def predict(
    network: nn.Module,
    examples: Examples,
    *,
    batch_size: int,
    prepare: Transform = _unchanged,
    device: str | torch.device = "auto",
    precision: str = "auto",
    threads: int | None = None,
) -> np.ndarray:
    """The network's float32 outputs, computed as validation computes them."""
    _check("prediction", examples)
    placement = place(device, precision)
    with running(network, placement, threads):
        return _outputs(network, examples, batch_size, prepare, placement)[0].cpu().numpy()


@dataclass
class _Run:
    network: nn.Module
    training: Examples
    validation: Examples | None
    recipe: Recipe
    placement: Placement

    def __post_init__(self) -> None:
        trained = [each for each in self.network.parameters() if each.requires_grad]
        self.optimizer = self.recipe.optimizer(trained)
        self.rates = [float(group["lr"]) for group in self.optimizer.param_groups]
        self.measures = {**self.recipe.metrics, "loss": self.recipe.loss}
        self.curves = Curves()
        self.best: Weights = {}

    @property
    def finished(self) -> bool:
        stale = self.curves.epochs - 1 - self.curves.best_epoch
        return self.curves.epochs >= self.recipe.epochs or stale == self.recipe.patience

    def epoch(self, after_batch: Callable[[], object]) -> None:
        factor = self.recipe.schedule(self.curves)
        for group, rate in zip(self.optimizer.param_groups, self.rates, strict=True):
            group["lr"] = rate * factor
        rng = np.random.default_rng([self.recipe.seed, self.curves.epochs])
        with seeded(int(rng.integers(2**63)), self.placement.device):
            trained = self._train(rng.permutation(len(self.training[0])), after_batch)
            validated = self._validate()
        for curves, values in (
            (self.curves.training, trained),
            (self.curves.validation, validated),
        ):
            for name, value in values.items():
                curves.setdefault(name, []).append(value)
        self.curves.learning_rate.append(self.rates[0] * factor)
        if self.curves.best_epoch == self.curves.epochs - 1:
            self.best = saving.weights_of(self.network)

    def resume(self, where: Checkpoints) -> Checkpoint:
        recipe = self.recipe
        facts = [
            (recipe.epochs, recipe.batch_size, recipe.patience, recipe.seed, list(recipe.metrics)),
            (self.placement.device.type, self.placement.bf16, len(self.training)),
            (repr(self.network), saving.weights_digest(self.network), repr(self.optimizer)),
            [each.requires_grad for each in self.network.parameters()],
        ]
        checkpoint = Checkpoint(where, facts, (*self.training, *(self.validation or ())))
        if saved := checkpoint.read():
            record, tensors = saved
            self.curves, self.best = model_file.decode(record, Curves), tensors["best"]
            if not self.finished:
                self.network.load_state_dict(tensors["latest"])
                saving.restore_optimizer(self.optimizer, tensors["optimizer"])
        return checkpoint

    def save(self, checkpoint: Checkpoint) -> None:
        tensors = {"best": self.best}
        if not self.finished:
            tensors["latest"] = saving.weights_of(self.network)
            tensors["optimizer"] = saving.optimizer_state(self.optimizer)
        checkpoint.write(model_file.encode(self.curves), tensors)

    @torch.enable_grad()
    def _train(self, order: np.ndarray, after_batch: Callable[[], object]) -> dict[str, float]:
        self.network.train()
        means = dict.fromkeys(self.measures, 0.0)
        for batch in _batches(self.training, order, self.recipe.batch_size, self.placement):
            inputs, *targets = self.recipe.prepare(*self.recipe.augment(*batch))
            output = self.placement.forward(self.network, inputs)
            loss = self.recipe.loss(output, *targets)
            self.optimizer.zero_grad()
            loss.backward()
            self.optimizer.step()
            values = {name: f(output.detach(), *targets) for name, f in self.recipe.metrics.items()}
            for name, value in self._finite("training", {**values, "loss": loss}).items():
                means[name] += value * len(batch[0]) / len(order)
            after_batch()
        if not all(each.isfinite().all() for each in self.network.state_dict().values()):
            raise self._diverged("a weight")
        return means

    def _validate(self) -> dict[str, float]:
        if self.validation is None:
            return {}
        size, prepare = self.recipe.batch_size, self.recipe.prepare
        whole = _outputs(self.network, self.validation, size, prepare, self.placement)
        return self._finite("validation", {name: f(*whole) for name, f in self.measures.items()})

    def _finite(self, stage: str, values: Mapping[str, Tensor]) -> dict[str, float]:
        numbers = {name: value.item() for name, value in values.items()}
        for name, number in numbers.items():
            if not math.isfinite(number):
                raise self._diverged(f"the {stage} {name}")
        return numbers

    def _diverged(self, what: str) -> ComputeError:
        return ComputeError(
            f"{what} is not finite in epoch {self.curves.epochs + 1}: look for NaN in the data, "
            "or lower the learning rate"
        )


def _check(name: str, examples: Examples) -> None:
    lengths = {len(array) for array in examples}
    if len(lengths) != 1 or 0 in lengths:
        raise InputError(
            f"the {name} set must be arrays of one length above 0, not {sorted(lengths)}"
        )


def _batches(
    examples: Examples, order: np.ndarray, size: int, placement: Placement
) -> Iterator[list[Tensor]]:
    # Even sizes: a last batch of a few would upset batch norm, and any loss of a whole batch.
    for rows in np.array_split(order, math.ceil(len(order) / size)):
        yield [torch.from_numpy(array[rows]).to(placement.device) for array in examples]


@torch.no_grad()
def _outputs(
    network: nn.Module, examples: Examples, size: int, prepare: Transform, placement: Placement
) -> list[Tensor]:
    """The output and each target, of all the examples."""
    network.eval()
    parts = []
    for batch in _batches(examples, np.arange(len(examples[0])), size, placement):
        inputs, *targets = prepare(*batch)
        parts.append((placement.forward(network, inputs), *targets))
    whole = [torch.cat(each) for each in zip(*parts, strict=True)]
    if not whole[0].isfinite().all():
        raise ComputeError("the network's output is not finite: look for NaN in the data")
    return whole
