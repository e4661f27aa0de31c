"""Text, pictures and pages from DCE-MRI results and evaluations."""

from typing import TYPE_CHECKING

from fastmargin._lazy import lazy_names

if TYPE_CHECKING:
    from fastmargin.report.dce.case import write_report
    from fastmargin.report.dce.evaluation import summarize_evaluation, write_evaluation
    from fastmargin.report.dce.wording import summarize
else:
    __getattr__, __dir__ = lazy_names(
        __name__,
        summarize="wording",
        summarize_evaluation="evaluation",
        write_evaluation="evaluation",
        write_report="case",
    )

__all__ = ["summarize", "summarize_evaluation", "write_evaluation", "write_report"]
