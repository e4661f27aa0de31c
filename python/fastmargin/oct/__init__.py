"""OCT attenuation imaging, and tissue classification."""

from typing import TYPE_CHECKING

from fastmargin._lazy import lazy_names

if TYPE_CHECKING:
    from fastmargin.oct import phantoms
    from fastmargin.oct.calibrating import calibrate
    from fastmargin.oct.calibration import Calibration
    from fastmargin.oct.enface import EnFace, en_face
    from fastmargin.oct.export import write_attenuation
    from fastmargin.oct.imaging import AttenuationFit, attenuation, find_surface, fit_attenuation
    from fastmargin.oct.tissue.classifier import Classifier, classify
    from fastmargin.oct.tissue.demonstration import demo
    from fastmargin.oct.tissue.evaluation import Evaluation, evaluate
    from fastmargin.oct.tissue.model import Model
    from fastmargin.oct.tissue.result import Result
    from fastmargin.oct.tissue.training import train
else:
    __getattr__, __dir__ = lazy_names(
        __name__,
        phantoms=None,
        Calibration="calibration",
        calibrate="calibrating",
        write_attenuation="export",
        EnFace="enface",
        en_face="enface",
        AttenuationFit="imaging",
        attenuation="imaging",
        find_surface="imaging",
        fit_attenuation="imaging",
        Classifier="tissue.classifier",
        classify="tissue.classifier",
        demo="tissue.demonstration",
        Evaluation="tissue.evaluation",
        evaluate="tissue.evaluation",
        Model="tissue.model",
        Result="tissue.result",
        train="tissue.training",
    )

__all__ = [
    "AttenuationFit",
    "Calibration",
    "Classifier",
    "EnFace",
    "Evaluation",
    "Model",
    "Result",
    "attenuation",
    "calibrate",
    "classify",
    "demo",
    "en_face",
    "evaluate",
    "find_surface",
    "fit_attenuation",
    "phantoms",
    "train",
    "write_attenuation",
]
