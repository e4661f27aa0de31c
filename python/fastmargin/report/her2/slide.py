"""Old names, until their callers have moved."""
# ruff: noqa

from fastmargin.report.her2 import require_room
