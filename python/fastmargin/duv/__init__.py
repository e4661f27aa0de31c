"""Deep-UV whole-surface classification."""

from typing import TYPE_CHECKING

from fastmargin._lazy import lazy_names

if TYPE_CHECKING:
    from fastmargin.duv.compiling import compile_engines
    from fastmargin.duv.settings import Settings
    from fastmargin.duv.study.evaluation import Evaluation, evaluate
    from fastmargin.duv.study.training import train
    from fastmargin.duv.synthetic import synthetic_specimen
else:
    __getattr__, __dir__ = lazy_names(
        __name__,
        Settings="settings",
        compile_engines="compiling",
        synthetic_specimen="synthetic",
        Evaluation="study.evaluation",
        evaluate="study.evaluation",
        train="study.training",
    )

__all__ = ["Evaluation", "Settings", "compile_engines", "evaluate", "synthetic_specimen", "train"]
