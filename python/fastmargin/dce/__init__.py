"""Predicting the upgrade of DCIS to invasive cancer from DCE-MRI."""
