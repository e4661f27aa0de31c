"""Labelled images, from a table or from class folders."""

from fastmargin.io.labels.reading import (
    BENIGN_OR_MALIGNANT,
    LabelledFile,
    patient_column,
    read_labels,
)

__all__ = ["BENIGN_OR_MALIGNANT", "LabelledFile", "patient_column", "read_labels"]
