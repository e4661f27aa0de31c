"""The state of a training run, in a file that is named by everything the run depends on."""

import contextlib
import hashlib
import os
import time
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

import numpy as np
import safetensors.torch
import torch
from torch import Tensor, nn

from fastmargin.errors import ModelError
from fastmargin.io import model_file
from fastmargin.io.atomic import atomic_write, make_folder, require_writable

_KIND = "checkpoint"

Weights = dict[str, Tensor]
N = TypeVar("N", bound=nn.Module)


@dataclass(frozen=True)
class Checkpoints:
    """Where runs keep their state. Any number of runs may share the folder.

    The loop sees the data, the network, the optimiser and its own settings. `recipe` must say, as
    anything that JSON can hold, what it cannot see: how the loss, the schedule, the augmentation
    and the preparation are set.
    """

    folder: str | os.PathLike[str]
    recipe: object
    every_s: float = 60  # between writes, each at the end of an epoch


class Checkpoint:
    """The file of one run."""

    def __init__(self, where: Checkpoints, facts: object, arrays: Iterable[np.ndarray]) -> None:
        digest = hashlib.sha256(model_file.encode([where.recipe, facts]))
        for array in arrays:
            digest.update(f"{array.dtype}{array.shape}".encode())
            for row in array:  # so that a mapped or strided array is never copied whole
                digest.update(row.tobytes())
        self.path = Path(where.folder) / f"{digest.hexdigest()[:32]}.checkpoint"
        self._every_s = where.every_s
        self._written = time.monotonic()
        make_folder(where.folder)
        require_writable(self.path, overwrite=True)

    @property
    def due(self) -> bool:
        return time.monotonic() - self._written >= self._every_s

    def write(self, record: bytes, tensors: Mapping[str, Weights]) -> None:
        members = {name: safetensors.torch.save(each) for name, each in tensors.items()}
        with atomic_write(self.path) as file:
            model_file.write_members(file, _KIND, {"record.json": record, **members})
        self._written = time.monotonic()

    def read(self) -> tuple[bytes, dict[str, Weights]] | None:
        if not self.path.exists():
            return None
        try:
            members = model_file.read_members(self.path, _KIND)
        except ModelError as error:
            raise ModelError(f"{error}. Delete this checkpoint to train from the start") from error
        record = members.pop("record.json")
        return record, {name: safetensors.torch.load(data) for name, data in members.items()}


def discard(folder: str | os.PathLike[str]) -> None:
    """Remove the checkpoints, once their result is safe, and the folder if that empties it."""
    with contextlib.suppress(OSError):
        for pattern in ("*.checkpoint", ".fastmargin-*.partial"):  # a kill may leave the second
            for path in Path(folder).glob(pattern):
                path.unlink()
        Path(folder).rmdir()


def weights_of(network: nn.Module) -> Weights:
    return {name: _copy(value) for name, value in network.state_dict().items()}


def weights_file(network: nn.Module) -> bytes:
    return safetensors.torch.save(weights_of(network))


def with_weights(network: N, file: bytes, name: str, part: str = "") -> N:
    """The network, which may be on the meta device, with these weights and ready to predict.

    With `part`, it takes only the weights whose names start so.
    """
    try:
        stored = safetensors.torch.load(file).items()
        own = {key.removeprefix(part): value for key, value in stored if key.startswith(part)}
        network.load_state_dict(own, assign=True)
    except (RuntimeError, safetensors.SafetensorError) as error:
        raise ModelError(f"the model's weights do not fit {name}") from error
    return network.eval().requires_grad_(False)


def weights_digest(network: nn.Module) -> str:
    return hashlib.sha256(weights_file(network)).hexdigest()


def optimizer_state(optimizer: torch.optim.Optimizer) -> Weights:
    return {
        f"{index}.{name}": _copy(value)
        for index, state in optimizer.state_dict()["state"].items()
        for name, value in state.items()
    }


def restore_optimizer(optimizer: torch.optim.Optimizer, tensors: Weights) -> None:
    parameters = [each for group in optimizer.param_groups for each in group["params"]]
    state: dict[int, Weights] = {}
    for key, value in tensors.items():
        index, name = key.split(".", 1)
        parameter = parameters[int(index)]
        if value.ndim > 1 and value.shape == parameter.shape:
            # A fused optimiser pairs elements by address, so the layouts must agree.
            value = torch.empty_like(parameter).copy_(value)
        state.setdefault(int(index), {})[name] = value
    optimizer.load_state_dict({**optimizer.state_dict(), "state": state})


def _copy(value: Tensor) -> Tensor:
    return value.detach().to("cpu", copy=True).contiguous()
