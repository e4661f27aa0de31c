"""Everything that shapes a verdict besides the trees and the weights."""

import dataclasses
import numbers
from dataclasses import dataclass, field
from typing import Any

from fastmargin.errors import InputError


def _setting(default: Any, kind: type, meaning: str, low: float = 0, high: float = 1) -> Any:
    return field(default=default, metadata={"kind": kind, "help": meaning, "range": (low, high)})


@dataclass(frozen=True)
class Settings:
    feature_network: str = _setting("resnet50.tv_in1k", str, "timm network that describes patches")
    importance_network: str = _setting(
        "densenet169.tv_in1k", str, "timm network behind the importance map"
    )
    patch_size: int = _setting(400, int, "side of a patch, in px", 32, 4096)
    pixel_size_um: float | None = _setting(
        None, float, "size of those px, in µm; by default the slides' own", 0.01, 100
    )
    white_level: int = _setting(65535, int, "16-bit value that counts as white", 255, 65535)
    foreground_threshold: int = _setting(5, int, "gray above which a pixel is tissue", 0, 254)
    min_foreground: float = _setting(0.8, float, "share of tissue that makes a cell a patch", 0.01)
    patch_threshold: float = _setting(
        0.5, float, "probability above which a patch is malignant", 0.01, 0.99
    )
    importance_threshold: float = _setting(0.25, float, "least importance of a counted patch")
    score_threshold: float = _setting(
        0.15, float, "q: score above which a slide is malignant", 0, 0.99
    )
    min_coverage: float = _setting(0.5, float, "least share of tissue in patches, to be benign")
    focus_patches: int = _setting(9, int, "size of a focus that rules out benign", 1, 1_000_000)

    def __post_init__(self) -> None:
        for setting in dataclasses.fields(self):
            value = getattr(self, setting.name)
            if value is not None or setting.default is not None:
                # Stored as plain Python values, since NumPy's scalars are not JSON.
                object.__setattr__(self, setting.name, _checked(setting, value))


def _checked(setting: dataclasses.Field[Any], value: Any) -> Any:
    kind, (low, high) = setting.metadata["kind"], setting.metadata["range"]
    if kind is str:
        if not isinstance(value, str):
            raise InputError(f"{setting.name} must be a timm name, not {value!r}")
        return value
    is_number = isinstance(value, numbers.Integral if kind is int else numbers.Real)
    if isinstance(value, bool) or not is_number or not low <= value <= high:
        noun = "a whole number" if kind is int else "a number"
        raise InputError(f"{setting.name} must be {noun} from {low} to {high}, not {value!r}")
    return kind(value)
