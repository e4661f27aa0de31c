"""Old names, until their callers have moved."""
# ruff: noqa

from fastmargin.report.dce import require_room, write_report
