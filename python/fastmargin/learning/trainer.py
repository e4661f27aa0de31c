"""Where and how a pipeline's networks are trained, as its `train` and `evaluate` are told."""

import os
from typing import Any, TypeVar

from torch import nn

from fastmargin.engines.torch_state import thread_count
from fastmargin.io.atomic import make_folder
from fastmargin.learning import loop
from fastmargin.learning.network_model import NetworkModel
from fastmargin.learning.placement import place
from fastmargin.learning.warm import Warm
from fastmargin.networks.backbones import versions

W = TypeVar("W", bound=Warm[Any])


class Trainer:
    """Whatever can be refused is refused when it is made, before the long work."""

    def __init__(
        self,
        checkpoints: str | os.PathLike[str] | None,
        device: str,
        precision: str,
        threads: int | None,
        progress: bool | None,
    ) -> None:
        placement = place(device, precision)
        self.device, self.precision = str(placement.device), "bf16" if placement.bf16 else "fp32"
        self.threads, self.progress, self._folder = thread_count(threads), progress, checkpoints
        if checkpoints:
            make_folder(checkpoints)

    def fit(
        self,
        network: nn.Module,
        sets: tuple[loop.Examples, loop.Examples],
        recipe: loop.Recipe,
        unseen: object,
        title: str,
    ) -> loop.Curves:
        """On a training and a validation set. `unseen` is the `recipe` of `Checkpoints`."""
        kept = loop.Checkpoints(self._folder, (unseen, versions())) if self._folder else None
        return loop.fit(
            network,
            *sets,
            recipe,
            device=self.device,
            precision=self.precision,
            threads=self.threads,
            checkpoints=kept,
            progress=self.progress,
            title=title,
        )

    def record(self) -> dict[str, Any]:
        """What every record of a training or an evaluation says of the machine."""
        return {"device": self.device, "precision": self.precision, "versions": versions()}

    def tester(self, kind: type[W], model: NetworkModel, **options: Any) -> W:
        """By default in fp32, so that the figures hold on any machine."""
        ours: dict[str, Any] = {"device": self.device, "precision": "fp32", "threads": self.threads}
        return kind(model, cache=False, **ours | options)
