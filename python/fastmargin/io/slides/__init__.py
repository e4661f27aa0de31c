"""Slides from files and arrays, read in bands of rows."""

from fastmargin.io.slides.base import Band, Slide
from fastmargin.io.slides.opening import open_channel, open_slide

__all__ = ["Band", "Slide", "open_channel", "open_slide"]
