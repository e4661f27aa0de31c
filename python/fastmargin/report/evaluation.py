"""Old names, until their callers have moved."""
# ruff: noqa

from fastmargin.report.duv import summarize_evaluation, summarize_training
