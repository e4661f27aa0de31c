"""`fastmargin classify` over many slides."""

from fastmargin.service.cohort.run import classify_cohort

__all__ = ["classify_cohort"]
