"""Gradient-boosted trees with XGBoost's default parameters, on the CPU or a GPU."""

import functools
import importlib.util
import json
import logging
import threading
import warnings
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
import torch
import xgboost
from numpy.typing import NDArray

from fastmargin.errors import ComputeError, DeviceError, ModelError
from fastmargin.ops.arrays import Array, to_numpy
from fastmargin.ops.memory import return_freed_memory

logger = logging.getLogger(__name__)

Examples = tuple[NDArray[np.float32], NDArray[np.bool_]]  # features, and which are positive

ROUNDS = 100
_TOLERANCE = 1e-5  # between the predictors, which add the same leaves in different orders
_WITNESSES = 16  # rows whose probabilities the trees carry


def trees_device(device: str | torch.device) -> str:
    """Where trees run beside networks on `device`. A GPU needs XGBoost's CUDA build, and CuPy."""
    name = str(device)
    return name if name.startswith("cuda") and _xgboost_runs_on(name) else "cpu"


@functools.cache
def _xgboost_runs_on(gpu: str) -> bool:
    if not xgboost.build_info()["USE_CUDA"] or importlib.util.find_spec("cupy") is None:
        return False
    # Where its CUDA runtime finds no device, it warns and takes the CPU.
    try:
        importlib.import_module("cupy")
        with warnings.catch_warnings(action="ignore", category=UserWarning):
            booster = xgboost.train(
                {"device": gpu}, xgboost.DMatrix(np.eye(2), [0, 1], nthread=1), 1
            )
    except (ImportError, xgboost.core.XGBoostError) as error:
        logger.warning("trees run on the CPU, since they cannot on %s: %s", gpu, error)
        return False
    return bool(json.loads(booster.save_config())["learner"]["generic_param"]["device"] != "cpu")


def fit_trees(features: NDArray[np.float32], positive: NDArray[np.bool_], **options: Any) -> bytes:
    return fit_in_parts([lambda: (features, positive)], **options)


def fit_in_parts(
    parts: Sequence[Callable[[], Examples]],
    *,
    threads: int,
    device: str | torch.device = "cpu",
    after_round: Callable[[], object] = lambda: None,
) -> bytes:
    """The trees, in XGBoost's JSON model format, fitted on `trees_device(device)`.

    Each part is made when XGBoost asks for it, a few times over, so only one exists at once.
    """

    class Parts(xgboost.DataIter):
        given = 0

        def next(self, input_data: Callable[..., None]) -> bool:
            if self.given == len(parts):
                return False
            features, positive = parts[self.given]()
            input_data(data=_finite(features), label=positive)
            self.given += 1
            return True

        def reset(self) -> None:
            self.given = 0

    class Progress(xgboost.callback.TrainingCallback):
        def after_iteration(self, model: Any, epoch: int, evals_log: Any) -> bool:
            after_round()
            return False

    where = trees_device(device)
    # Binned on the host, so that both devices choose among the same splits.
    edges = None
    if len(parts) > 1:  # a sample sets the bins' edges: sketching every row would take gigabytes
        sample = np.concatenate([part()[0][:: len(parts)].copy() for part in parts])
        edges = xgboost.QuantileDMatrix(_finite(sample), nthread=threads)
        del sample
        return_freed_memory()
    binned = xgboost.QuantileDMatrix(Parts(), ref=edges, nthread=threads)
    options = {"objective": "binary:logistic", "nthread": threads, "device": where}
    try:
        booster = xgboost.train(options, binned, ROUNDS, callbacks=[Progress()])
    except xgboost.core.XGBoostError as error:
        raise DeviceError(f"XGBoost failed on {where}: {str(error).splitlines()[0]}") from error
    booster.set_param({"device": "cpu"})
    answers = booster.inplace_predict(_probe(_WITNESSES, booster.num_features()))
    booster.set_attr(answers=json.dumps(answers.tolist()))
    return bytes(booster.save_raw("json"))


class Trees:
    """Features to probabilities, on `trees_device(device)`. Safe from several threads.

    When made, it is checked against the XGBoost that fitted it, and on a GPU against the CPU.
    """

    def __init__(self, model: bytes, device: str | torch.device = "cpu") -> None:
        self.device = trees_device(device)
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
        self._gpu_turn = threading.Lock()
        self._check_reading()
        if self.device != "cpu":
            self._move_to_the_gpu()

    def check_width(self, features: Array) -> None:
        if features.shape[1] != self._width:
            raise ModelError(
                f"the model's trees take {self._width} features, but its network gives "
                f"{features.shape[1]}"
            )

    def __call__(self, features: Array) -> NDArray[np.float32]:
        self.check_width(features)
        features = _finite(self.place(features))
        if self.device == "cpu":
            return np.asarray(self._booster.inplace_predict(features, validate_features=False))
        import cupy

        with self._gpu_turn, cupy.cuda.Device(features.device.index):
            shared = cupy.from_dlpack(features.contiguous())
            return to_numpy(self._booster.inplace_predict(shared, validate_features=False))

    def place(self, values: Array) -> Array:
        """Where the trees read it with no copy: in a NumPy array, or a tensor on their GPU."""
        if self.device == "cpu":
            return to_numpy(values)
        return torch.as_tensor(values, device=self.device)

    def _check_reading(self) -> None:
        """One XGBoost may misread another's trees and say nothing, as 3.0 does those of 3.1."""
        if (answers := self._booster.attr("answers")) is None:  # the user fitted them
            return
        found = self._booster.inplace_predict(_probe(_WITNESSES, self._width))
        if not np.allclose(found, json.loads(answers), rtol=1e-3, atol=0):
            raise ModelError(
                f"XGBoost {xgboost.__version__} does not give these trees the answers that they "
                "had in training; install the version in the model's training.versions"
            )

    def _move_to_the_gpu(self) -> None:
        probe = _probe(256, self._width)
        expected = self._booster.inplace_predict(probe, validate_features=False)
        self._booster.set_param({"device": self.device})
        if not (error := np.abs(self(probe) - expected).max()) <= _TOLERANCE:
            raise ComputeError(
                f"self-check failed: XGBoost's probabilities on {self.device} differ from the "
                f"CPU's by {error:.2g}; install xgboost-cpu in place of xgboost"
            )


def _probe(rows: int, width: int) -> NDArray[np.float32]:
    """Values of every size that pooled features take, so that rows go both ways at the splits.

    They are exact, and so the same on any machine and NumPy.
    """
    mixed = np.arange(rows * width).reshape(rows, width) ** 2 % 8191
    return np.ldexp(1 + mixed // 11 % 16 / 16, mixed % 11 - 8).astype(np.float32)


def _finite(features: Array) -> Array:
    # XGBoost takes NaN for a missing value, and would answer with an ordinary probability.
    if not (features.min() > -np.inf) & (features.max() < np.inf):
        raise ComputeError("the network gave features that are not finite; try precision fp32")
    return features
