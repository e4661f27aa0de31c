"""Morphometry of nuclei and ducts in confocal fluorescence images."""

from typing import TYPE_CHECKING

from fastmargin._lazy import lazy_names

if TYPE_CHECKING:
    from fastmargin.confocal.evaluation import Evaluation, evaluate
    from fastmargin.confocal.measurement import Measurement, measure
    from fastmargin.confocal.model import PUBLISHED, Model
    from fastmargin.confocal.parameters import PARAMETERS
    from fastmargin.confocal.settings import Settings
    from fastmargin.confocal.synthetic import synthetic_mosaic, synthetic_site
    from fastmargin.confocal.training import train
    from fastmargin.confocal.tuning import Tuning, tune
    from fastmargin.confocal.verdict import Result, classify
else:
    __getattr__, __dir__ = lazy_names(
        __name__,
        Evaluation="evaluation",
        evaluate="evaluation",
        Measurement="measurement",
        measure="measurement",
        PUBLISHED="model",
        Model="model",
        PARAMETERS="parameters",
        Settings="settings",
        synthetic_mosaic="synthetic",
        synthetic_site="synthetic",
        train="training",
        Tuning="tuning",
        tune="tuning",
        Result="verdict",
        classify="verdict",
    )

__all__ = [
    "PARAMETERS",
    "PUBLISHED",
    "Evaluation",
    "Measurement",
    "Model",
    "Result",
    "Settings",
    "Tuning",
    "classify",
    "evaluate",
    "measure",
    "synthetic_mosaic",
    "synthetic_site",
    "train",
    "tune",
]
