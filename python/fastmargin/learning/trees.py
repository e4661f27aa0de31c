"""Gradient-boosted trees with XGBoost's default parameters."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
import xgboost
from numpy.typing import NDArray

from fastmargin.errors import ComputeError, ModelError

ROUNDS = 100


def fit_trees(
    features: NDArray[np.float32],
    positive: NDArray[np.bool_],
    *,
    threads: int,
    after_round: Callable[[], object] = lambda: None,
) -> bytes:
    """The trees, in XGBoost's JSON model format."""

    class Progress(xgboost.callback.TrainingCallback):
        def after_iteration(self, model: Any, epoch: int, evals_log: Any) -> bool:
            after_round()
            return False

    booster = xgboost.train(
        {"objective": "binary:logistic", "nthread": threads},
        xgboost.QuantileDMatrix(_finite(features), positive, nthread=threads),
        ROUNDS,
        callbacks=[Progress()],
    )
    return bytes(booster.save_raw("json"))


class Trees:
    """Features to probabilities. Safe from several threads, and starts none."""

    def __init__(self, model: bytes) -> None:
        # Loading uses OpenMP whatever nthread is. In a forked child, that would hang on any thread
        # that had used OpenMP in the parent, so it gets a thread of its own.
        with ThreadPoolExecutor(1) as fresh:
            loading = fresh.submit(xgboost.Booster, {"nthread": 1}, model_file=bytearray(model))
        try:
            self._booster = loading.result()
        except xgboost.core.XGBoostError as error:
            raise ModelError(
                f"XGBoost {xgboost.__version__} cannot read the model's trees"
            ) from error
        self._width = self._booster.num_features()

    def __call__(self, features: NDArray[np.float32]) -> NDArray[np.float32]:
        if features.shape[1] != self._width:
            raise ModelError(
                f"the model's trees take {self._width} features, but its network gives "
                f"{features.shape[1]}"
            )
        return np.asarray(self._booster.inplace_predict(_finite(features), validate_features=False))


def _finite(features: NDArray[np.float32]) -> NDArray[np.float32]:
    # XGBoost takes NaN for a missing value, and would answer with an ordinary probability.
    if not (np.isfinite(features.min()) and np.isfinite(features.max())):
        raise ComputeError("the network gave features that are not finite; try precision fp32")
    return features
