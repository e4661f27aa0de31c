"""Losses and metrics for the training loop. Each takes N × classes logits and N class numbers."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor, nn

from fastmargin.errors import InputError


def soft_mcc(probabilities: Tensor, labels: Tensor) -> Tensor:
    """Gorodkin's multi-class Matthews correlation, with probabilities in place of predictions.

    It is 0 where all labels, or all predictions, are of one class.
    """
    # float64: the terms are differences of squared counts, which nearly cancel.
    predicted = probabilities.double()
    true = nn.functional.one_hot(labels.long(), predicted.shape[1]).double()
    count, p, t = len(labels), predicted.sum(0), true.sum(0)
    covariance = count * (predicted * true).sum() - p @ t
    # Not count² - p · p, which rounding could make negative.
    variances = (p.sum() ** 2 - p @ p) * (count**2 - t @ t)
    # Replaced before the root, whose slope at 0 is infinite.
    scale = torch.where(variances > 0, variances, 1).sqrt()
    return (covariance / scale).to(probabilities.dtype)


def mcc_loss(logits: Tensor, labels: Tensor) -> Tensor:
    """1 - the soft MCC. It learns only from batches that hold more than one class."""
    return (1 - soft_mcc(logits.double().softmax(1), labels)).to(logits.dtype)


def class_weights(labels: np.ndarray, classes: int) -> np.ndarray:
    """Inversely proportional to the classes' sizes, with a mean of 1."""
    sizes = np.bincount(labels, minlength=classes)
    if not sizes.all():
        raise InputError(f"class {sizes.argmin()} has no example, so it cannot be weighted")
    weights: np.ndarray = (1 / sizes) / (1 / sizes).mean()
    return weights


def weighted_cross_entropy(weights: np.ndarray) -> Callable[[Tensor, Tensor], Tensor]:
    def loss(logits: Tensor, labels: Tensor) -> Tensor:
        return nn.functional.cross_entropy(logits, labels.long(), logits.new_tensor(weights))

    return loss


def accuracy(logits: Tensor, labels: Tensor) -> Tensor:
    return (logits.argmax(1) == labels).float().mean()


def mcc(logits: Tensor, labels: Tensor) -> Tensor:
    return soft_mcc(nn.functional.one_hot(logits.argmax(1), logits.shape[1]).float(), labels)
