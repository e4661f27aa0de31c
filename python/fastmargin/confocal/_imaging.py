"""OpenCV, which the confocal extra installs."""

from fastmargin._extras import needs_extra

with needs_extra("confocal", "confocal morphometry"):
    import cv2

__all__ = ["cv2"]
