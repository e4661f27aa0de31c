"""How well the nuclei that were found agree with those that were drawn."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

MIN_IOU = 0.5


@dataclass(frozen=True)
class Matches:
    """A match pairs a found nucleus with a drawn one, at an IoU of at least `MIN_IOU`."""

    images: int
    drawn: int
    found: int
    matched: int

    @property
    def precision(self) -> float:
        return self.matched / max(1, self.found)

    @property
    def recall(self) -> float:
        return self.matched / max(1, self.drawn)

    @property
    def f1(self) -> float:
        return 2 * self.matched / max(1, self.drawn + self.found)


def pooled(each: Iterable[Matches]) -> Matches:
    counts = np.sum([(m.images, m.drawn, m.found, m.matched) for m in each], 0)
    return Matches(*counts.tolist())


def matched_numbers(drawn: NDArray[Any], found: NDArray[Any]) -> NDArray[np.int64]:
    """Of two label images, the numbers in `found` that have a match."""
    both, base = (drawn > 0) & (found > 0), int(found.max()) + 1
    pairs, shared = np.unique(drawn[both].astype(np.int64) * base + found[both], return_counts=True)
    theirs, ours = np.divmod(pairs, base)
    union = np.bincount(drawn.ravel())[theirs] + np.bincount(found.ravel())[ours] - shared
    good = shared >= MIN_IOU * union
    # Only the two exact halves of a nucleus can both match it.
    _, first = np.unique(theirs[good], return_index=True)
    return np.asarray(np.unique(ours[good][first]), np.int64)
