"""What a training run went through. Reading it needs no torch."""

from dataclasses import dataclass, field

import numpy as np


@dataclass(frozen=True)
class Curves:
    """One value an epoch, for "loss" and each metric.

    Training values are means over the epoch's batches. Validation values are taken on the whole
    set at once, since a loss such as the MCC's is no mean over examples.
    """

    training: dict[str, list[float]] = field(default_factory=dict)
    validation: dict[str, list[float]] = field(default_factory=dict)  # empty without a set
    learning_rate: list[float] = field(default_factory=list)

    @property
    def epochs(self) -> int:
        return len(self.learning_rate)

    @property
    def best_epoch(self) -> int:
        """From 0: the first with the lowest validation loss, or without a set the last."""
        return int(np.argmin(self.validation["loss"])) if self.validation else self.epochs - 1
