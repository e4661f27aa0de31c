"""Shapes of known geometry. Lengths are in pixels, and a pixel is in a shape if its centre is."""

import numpy as np

BACKGROUND, WALL, NUCLEUS = 30, 170, 220


def canvas(height=600, width=600):
    return np.full((height, width), BACKGROUND, np.uint8)


def ellipse(image, x, y, major, minor=None, angle=0.0, level=NUCLEUS):
    top, left = max(0, int(y - major)), max(0, int(x - major))
    window = image[top : int(y + major) + 1, left : int(x + major) + 1]
    rows, cols = np.indices(window.shape)
    dx, dy = cols + left + 0.5 - x, rows + top + 0.5 - y
    along, across = dx * np.cos(angle) + dy * np.sin(angle), dy * np.cos(angle) - dx * np.sin(angle)
    window[(2 * along / major) ** 2 + (2 * across / (minor or major)) ** 2 <= 1] = level


def ring(image, x, y, outer, inner):
    ellipse(image, x, y, outer, level=WALL)
    ellipse(image, x, y, inner, level=BACKGROUND)


def square(x, y, side):
    return np.array([(-1, -1), (1, -1), (1, 1), (-1, 1)]) * side / 2 + (x, y)


def stroma(site):
    """A benign site with room in its middle."""
    image = site("fibrous").copy()
    ellipse(image, 500, 500, 350, level=45)
    return image
