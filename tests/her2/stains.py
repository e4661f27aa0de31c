"""A synthetic tile's texture in other colours."""

import numpy as np


def tinted(pixels, colour):
    return (pixels[..., 1:2] / 164 * np.array(colour)).clip(0, 255).astype(np.uint8)


def as_dab(pixels):
    return tinted(pixels, (160, 115, 80))
