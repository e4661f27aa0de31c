"""Text, pictures and pages from HER2 scores, their explanations and evaluations."""

from typing import TYPE_CHECKING

from fastmargin._lazy import lazy_names

if TYPE_CHECKING:
    from fastmargin.report.her2.evaluation import summarize_evaluation, write_evaluation
    from fastmargin.report.her2.slide import write_report
    from fastmargin.report.her2.wording import summarize
else:
    __getattr__, __dir__ = lazy_names(
        __name__,
        summarize="wording",
        summarize_evaluation="evaluation",
        write_evaluation="evaluation",
        write_report="slide",
    )

__all__ = ["summarize", "summarize_evaluation", "write_evaluation", "write_report"]
