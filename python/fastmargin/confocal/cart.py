"""Trees fitted to sites, and pruned by the paper's rules."""

from collections import deque
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.tree import DecisionTreeClassifier

from fastmargin.confocal.parameters import Floats
from fastmargin.confocal.tree import Node, Split

LEAST_TO_SPLIT = 10  # sites, as in MATLAB's classregtree
_LEAST_IN_LEAF = 3  # or one odd benign site would make a benign leaf of its own
_MOST_MALIGNANT_LEAVES = 3  # one for each kind of carcinoma


def fit_cut(values: Floats, malignant: NDArray[np.bool_]) -> float:
    """Where a tree's first node would cut this parameter; NaN if it takes but one value."""
    stump = DecisionTreeClassifier(max_depth=1).fit(values[:, None], malignant).tree_
    return float(stump.threshold[0]) if stump.node_count > 1 else np.nan


def fit_tree(inputs: Floats, malignant: NDArray[np.bool_], names: Sequence[str]) -> Node:
    """`inputs` is sites × names. Of parameters that part the sites alike, the clearest is used."""
    if malignant.all() or not malignant.any():
        return Node(int((~malignant).sum()), int(malignant.sum()))
    grown = DecisionTreeClassifier(
        min_samples_split=LEAST_TO_SPLIT, min_samples_leaf=_LEAST_IN_LEAF, random_state=0
    )
    nodes = grown.fit(inputs, malignant).tree_
    reached = grown.decision_path(inputs).astype(bool).toarray().T
    splits = _without_repeats(nodes, reached, inputs, malignant)

    def build(index: int) -> Node:
        benign, tumours = np.bincount(malignant[reached[index]], minlength=2).tolist()
        if index not in splits:
            return Node(benign, tumours)
        column, cut, below, above = splits[index]
        split = Split(names[column], cut, build(below), build(above))
        return _unless_idle(Node(benign, tumours, split))

    # Breadth first, so the last split is among the deepest, and has only leaves under it.
    while sum(leaf.label == "malignant" for leaf in _leaves(build(0))) > _MOST_MALIGNANT_LEAVES:
        splits.popitem()
    return build(0)


def _without_repeats(
    nodes: Any, reached: NDArray[np.bool_], inputs: Floats, malignant: NDArray[np.bool_]
) -> dict[int, tuple[int, float, int, int]]:
    """Each kept node's column, cut and children. A node that repeats a parameter is a leaf."""
    is_leaf = nodes.children_left < 0
    is_malignant = 2 * (reached & malignant).sum(1) >= reached.sum(1)
    said = reached[is_leaf & is_malignant].any(0)  # of each site, by the unpruned tree
    splits: dict[int, tuple[int, float, int, int]] = {}
    queue = deque([0])
    while queue:
        left, right = nodes.children_left[index := queue.popleft()], nodes.children_right[index]
        if len(set(said[reached[index]])) == 1:  # an idle split must not use up a parameter
            continue
        first, second = inputs[reached[left]], inputs[reached[right]]
        gaps = np.maximum(second.min(0) - first.max(0), first.min(0) - second.max(0))
        gaps /= np.maximum(np.ptp(inputs[reached[index]], axis=0), np.finfo(float).tiny)
        gaps[[column for column, *_ in splits.values()]] = 0
        if gaps[column := int(gaps.argmax())] > 0:
            if first[0, column] > second[0, column]:
                left, right, first, second = right, left, second, first
            cut = float(first[:, column].max() + second[:, column].min()) / 2
            splits[index] = column, cut, left, right
            queue += left, right
    return splits


def _unless_idle(node: Node) -> Node:
    """A split stays only if it leads to both labels."""
    is_idle = len({leaf.label for leaf in _leaves(node)}) == 1
    return Node(node.benign, node.malignant) if is_idle else node


def _leaves(tree: Node) -> list[Node]:
    return [node for node in tree.nodes() if node.split is None]
