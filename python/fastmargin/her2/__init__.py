"""HER2 scores from H&E images, their Grad-CAM maps, and nuclei."""

from typing import TYPE_CHECKING

from fastmargin._lazy import lazy_names

if TYPE_CHECKING:
    from fastmargin.her2.demonstration import demo
    from fastmargin.her2.evaluation import Evaluation, evaluate, evaluate_model
    from fastmargin.her2.explanation import Explainer, Explanation, explain
    from fastmargin.her2.model import Model
    from fastmargin.her2.nuclei import (
        Nuclei,
        NucleusDetector,
        NucleusModel,
        detect_nuclei,
        evaluate_nuclei,
        train_nuclei,
    )
    from fastmargin.her2.result import Result
    from fastmargin.her2.scorer import Scorer, score
    from fastmargin.her2.settings import SCORES, VARIANTS
    from fastmargin.her2.training import train
else:
    __getattr__, __dir__ = lazy_names(
        __name__,
        demo="demonstration",
        Evaluation="evaluation",
        evaluate="evaluation",
        evaluate_model="evaluation",
        Explainer="explanation",
        Explanation="explanation",
        explain="explanation",
        Model="model",
        Nuclei="nuclei",
        NucleusDetector="nuclei",
        NucleusModel="nuclei",
        detect_nuclei="nuclei",
        evaluate_nuclei="nuclei",
        train_nuclei="nuclei",
        Result="result",
        Scorer="scorer",
        score="scorer",
        SCORES="settings",
        VARIANTS="settings",
        train="training",
    )

__all__ = [
    "SCORES",
    "VARIANTS",
    "Evaluation",
    "Explainer",
    "Explanation",
    "Model",
    "Nuclei",
    "NucleusDetector",
    "NucleusModel",
    "Result",
    "Scorer",
    "demo",
    "detect_nuclei",
    "evaluate",
    "evaluate_model",
    "evaluate_nuclei",
    "explain",
    "score",
    "train",
    "train_nuclei",
]
