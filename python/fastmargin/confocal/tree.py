"""A decision tree over a site's parameters."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

from fastmargin.confocal.parameters import DUCTAL, LUMEN_COUNT, STD_IND, Values


@dataclass(frozen=True)
class Split:
    parameter: str
    cut: float
    below: "Node"  # where the parameter is less than the cut
    above: "Node"


@dataclass(frozen=True)
class Node:
    benign: int  # the training sites that reached it
    malignant: int
    split: Split | None = None

    @property
    def label(self) -> str:
        return "benign" if self.benign > self.malignant else "malignant"

    def nodes(self) -> Iterator["Node"]:
        yield self
        if self.split:
            yield from self.split.below.nodes()
            yield from self.split.above.nodes()

    def leaves_for(self, values: Values) -> list["Node"]:
        """The leaf that a site reaches, or all that it could where a parameter is missing."""
        if self.split is None:
            return [self]
        value = tree_input(values, self.split.parameter)
        below = [] if value >= self.split.cut else self.split.below.leaves_for(values)
        above = [] if value < self.split.cut else self.split.above.leaves_for(values)
        return below + above

    def decide(self, values: Values) -> str:
        """The label that holds whatever the missing parameters are, or else indeterminate."""
        labels = {leaf.label for leaf in self.leaves_for(values)}
        return labels.pop() if len(labels) == 1 else "indeterminate"


def tree_input(values: Values, name: str) -> float:
    """A duct or lumen that was looked for and is absent has size 0. Other gaps stay NaN."""
    is_absent = name in DUCTAL and math.isnan(values[name]) and values[LUMEN_COUNT] == 0
    return 0.0 if is_absent else values[name]


def paper_tree(std_ind_um: float) -> Node:
    """Malignant under this StdIND, or else with more than one lumen. The counts are the paper's."""
    by_lumens = Node(170, 28, Split(LUMEN_COUNT, 1.5, Node(167, 15), Node(3, 13)))
    return Node(179, 80, Split(STD_IND, std_ind_um, Node(9, 52), by_lumens))
