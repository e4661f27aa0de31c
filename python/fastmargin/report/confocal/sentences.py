"""Old names, until their callers have moved."""
# ruff: noqa

from fastmargin.report import confocal
from fastmargin.report.confocal.wording import _tree_lines as tree_lines

evaluation_lines = lambda found: confocal.summarize_evaluation(found).splitlines()
tuning_lines = lambda found: confocal.summarize_tuning(found).splitlines()
