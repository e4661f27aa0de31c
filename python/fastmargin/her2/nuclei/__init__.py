"""Nuclei in H&E images, found with StarDist."""

from typing import TYPE_CHECKING

from fastmargin._lazy import lazy_names

if TYPE_CHECKING:
    from fastmargin.her2.nuclei.detector import NucleusDetector, detect_nuclei
    from fastmargin.her2.nuclei.evaluation import evaluate_nuclei
    from fastmargin.her2.nuclei.matching import Matches
    from fastmargin.her2.nuclei.model import NucleusModel
    from fastmargin.her2.nuclei.result import Nuclei
    from fastmargin.her2.nuclei.training import train_nuclei
else:
    __getattr__, __dir__ = lazy_names(
        __name__,
        NucleusDetector="detector",
        detect_nuclei="detector",
        evaluate_nuclei="evaluation",
        Matches="matching",
        NucleusModel="model",
        Nuclei="result",
        train_nuclei="training",
    )

__all__ = [
    "Matches",
    "Nuclei",
    "NucleusDetector",
    "NucleusModel",
    "detect_nuclei",
    "evaluate_nuclei",
    "train_nuclei",
]
