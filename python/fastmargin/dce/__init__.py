"""Predicting the upgrade of DCIS to invasive cancer from DCE-MRI."""

from typing import TYPE_CHECKING

from fastmargin._lazy import lazy_names

if TYPE_CHECKING:
    from fastmargin.dce import synthetic
    from fastmargin.dce.case import Case
    from fastmargin.dce.cohort import prepare
    from fastmargin.dce.demonstration import demo
    from fastmargin.dce.evaluation import Evaluation, evaluate
    from fastmargin.dce.model import Model
    from fastmargin.dce.predictor import Predictor, predict
    from fastmargin.dce.prepared import Prepared
    from fastmargin.dce.preparing import prepare_case
    from fastmargin.dce.result import Result
    from fastmargin.dce.settings import Preparation
    from fastmargin.dce.training import train
else:
    __getattr__, __dir__ = lazy_names(
        __name__,
        synthetic=None,
        Case="case",
        prepare="cohort",
        demo="demonstration",
        Evaluation="evaluation",
        evaluate="evaluation",
        Model="model",
        Predictor="predictor",
        predict="predictor",
        Prepared="prepared",
        prepare_case="preparing",
        Result="result",
        Preparation="settings",
        train="training",
    )

__all__ = [
    "Case",
    "Evaluation",
    "Model",
    "Predictor",
    "Preparation",
    "Prepared",
    "Result",
    "demo",
    "evaluate",
    "predict",
    "prepare",
    "prepare_case",
    "synthetic",
    "train",
]
