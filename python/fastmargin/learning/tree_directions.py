"""Which way each feature pushes a set of trees."""

from dataclasses import dataclass

import msgspec
import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True)
class _Tree:
    """As XGBoost stores it: an entry for each node, and children after their parent."""

    left_children: list[int]  # -1 at a leaf
    right_children: list[int]
    split_indices: list[int]
    split_conditions: list[float]  # at a leaf, its value
    sum_hessian: list[float]


def directions(trees: bytes) -> NDArray[np.float32]:
    """1 where more of a feature mostly raises the probability, -1 where it lowers it, else 0."""
    learner = msgspec.json.decode(trees)["learner"]
    pull = np.zeros(int(learner["learner_model_param"]["num_feature"]))
    for tree in msgspec.convert(learner["gradient_booster"]["model"]["trees"], list[_Tree]):
        mean, weight = tree.split_conditions, tree.sum_hessian
        for node in reversed(range(len(mean))):
            left, right = tree.left_children[node], tree.right_children[node]
            if left >= 0:
                mean[node] = (mean[left] * weight[left] + mean[right] * weight[right]) / weight[
                    node
                ]
                pull[tree.split_indices[node]] += (mean[right] - mean[left]) * weight[node]
    return np.sign(pull).astype(np.float32)
