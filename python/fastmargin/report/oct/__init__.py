"""Text, pictures and pages from OCT tissue results and evaluations."""

from typing import TYPE_CHECKING

from fastmargin._lazy import lazy_names

if TYPE_CHECKING:
    from fastmargin.report.oct.evaluation import summarize_evaluation, write_evaluation
    from fastmargin.report.oct.specimen import write_report
    from fastmargin.report.oct.wording import summarize
else:
    __getattr__, __dir__ = lazy_names(
        __name__,
        summarize="wording",
        summarize_evaluation="evaluation",
        write_evaluation="evaluation",
        write_report="specimen",
    )

__all__ = ["summarize", "summarize_evaluation", "write_evaluation", "write_report"]
