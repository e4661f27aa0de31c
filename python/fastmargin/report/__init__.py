"""Text, pictures, pages and tables from results."""

from typing import TYPE_CHECKING

from fastmargin._lazy import lazy_names

if TYPE_CHECKING:
    from fastmargin.report import confocal, dce, her2, oct
    from fastmargin.report.evaluation_files import write_evaluation
    from fastmargin.report.files import write_report
    from fastmargin.report.wording import summarize
else:
    __getattr__, __dir__ = lazy_names(
        __name__,
        confocal=None,
        dce=None,
        her2=None,
        oct=None,
        write_evaluation="evaluation_files",
        write_report="files",
        summarize="wording",
    )

__all__ = ["confocal", "dce", "her2", "oct", "summarize", "write_evaluation", "write_report"]
