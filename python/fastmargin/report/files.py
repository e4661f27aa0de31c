"""Old names, until their callers have moved."""
# ruff: noqa

from fastmargin.report.duv.files import FILE_NAMES as FILE_NAMES, write_report as write_report
