"""Text, pictures, pages and tables from confocal results."""

from typing import TYPE_CHECKING

from fastmargin._lazy import lazy_names

if TYPE_CHECKING:
    from fastmargin.report.confocal.files import write_report
    from fastmargin.report.confocal.sentences import summarize
    from fastmargin.report.confocal.studies import write_evaluation, write_tuning
else:
    __getattr__, __dir__ = lazy_names(
        __name__,
        write_report="files",
        summarize="sentences",
        write_evaluation="studies",
        write_tuning="studies",
    )

__all__ = ["summarize", "write_evaluation", "write_report", "write_tuning"]
