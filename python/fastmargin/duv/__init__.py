"""Deep-UV whole-surface classification."""

from typing import TYPE_CHECKING

from fastmargin._lazy import lazy_names

if TYPE_CHECKING:
    from fastmargin.duv.settings import Settings
    from fastmargin.duv.synthetic import synthetic_specimen
    from fastmargin.duv.training import train
else:
    __getattr__, __dir__ = lazy_names(
        __name__, Settings="settings", synthetic_specimen="synthetic", train="training"
    )

__all__ = ["Settings", "synthetic_specimen", "train"]
