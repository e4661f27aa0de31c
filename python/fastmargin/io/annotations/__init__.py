"""Outlines of tissue classes: QuPath GeoJSON, Aperio XML and mask images."""

from fastmargin.io.annotations.base import Outline, Outlines
from fastmargin.io.annotations.reading import read_outlines

__all__ = ["Outline", "Outlines", "read_outlines"]
