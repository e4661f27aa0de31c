"""Margin assessment of breast specimens. Research software, not a medical device."""

import importlib
from typing import TYPE_CHECKING

from fastmargin.errors import (
    ComputeError,
    DeviceError,
    FastMarginError,
    InputError,
    ModelError,
    OutputError,
    WeightsError,
)

if TYPE_CHECKING:
    from fastmargin import duv, ops
    from fastmargin.duv.classifier import Classifier
    from fastmargin.duv.model import Model
    from fastmargin.duv.result import Result
    from fastmargin.duv.warm import classify_wsi, release_engines
    from fastmargin.io.slides import open_slide

__version__ = "0.1.0"

__all__ = [
    "Classifier",
    "ComputeError",
    "DeviceError",
    "FastMarginError",
    "InputError",
    "Model",
    "ModelError",
    "OutputError",
    "Result",
    "WeightsError",
    "classify_wsi",
    "duv",
    "open_slide",
    "ops",
    "release_engines",
]

# Names load on first use, so that importing the package costs nothing.
_SUBPACKAGES = {"duv", "ops"}
_HOMES = {
    "Classifier": "duv.classifier",
    "Model": "duv.model",
    "Result": "duv.result",
    "classify_wsi": "duv.warm",
    "open_slide": "io.slides",
    "release_engines": "duv.warm",
}

if not TYPE_CHECKING:  # a type checker would take every misspelt name for a lazy one

    def __getattr__(name: str) -> object:
        if name in _SUBPACKAGES:
            return importlib.import_module(f"{__name__}.{name}")
        if name in _HOMES:
            return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

    def __dir__() -> list[str]:
        return [*__all__, "__version__"]
