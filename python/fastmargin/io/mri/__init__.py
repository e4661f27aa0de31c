"""Dynamic MRI studies and their lesion masks. Only voxels and geometry leave a file."""

from fastmargin.io.mri.grid import Grid, Volumes
from fastmargin.io.mri.masks import read_mask
from fastmargin.io.mri.study import read_study

__all__ = ["Grid", "Volumes", "read_mask", "read_study"]
