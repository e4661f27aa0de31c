"""Margin assessment of breast specimens. Research software, not a medical device."""

import logging
from typing import TYPE_CHECKING

from fastmargin._lazy import lazy_names
from fastmargin.errors import (
    CancelledError,
    ComputeError,
    DeviceError,
    FastMarginError,
    InputError,
    MissingExtraError,
    ModelError,
    OutputError,
    ScanTimeoutError,
    WeightsError,
)

if TYPE_CHECKING:
    from fastmargin import confocal, dce, duv, her2, oct, ops, report
    from fastmargin.duv.classifier import Classifier
    from fastmargin.duv.live import LiveScan
    from fastmargin.duv.model import Model
    from fastmargin.duv.result import Result, Snapshot
    from fastmargin.duv.warm import classify_wsi, release_engines
    from fastmargin.io.slides import open_slide
    from fastmargin.service.cohort import classify_cohort
else:
    __getattr__, __dir__ = lazy_names(
        __name__,
        confocal=None,
        dce=None,
        duv=None,
        her2=None,
        oct=None,
        ops=None,
        report=None,
        Classifier="duv.classifier",
        Model="duv.model",
        LiveScan="duv.live",
        Result="duv.result",
        Snapshot="duv.result",
        classify_cohort="service.cohort",
        classify_wsi="duv.warm",
        release_engines="duv.warm",
        open_slide="io.slides",
    )

__version__ = "0.1.0"

logging.getLogger(__name__).addHandler(logging.NullHandler())

__all__ = [
    "CancelledError",
    "Classifier",
    "ComputeError",
    "DeviceError",
    "FastMarginError",
    "InputError",
    "LiveScan",
    "MissingExtraError",
    "Model",
    "ModelError",
    "OutputError",
    "Result",
    "ScanTimeoutError",
    "Snapshot",
    "WeightsError",
    "classify_cohort",
    "classify_wsi",
    "confocal",
    "dce",
    "duv",
    "her2",
    "oct",
    "open_slide",
    "ops",
    "release_engines",
    "report",
]
