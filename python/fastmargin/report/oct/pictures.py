"""En face images, with one pixel for each A-scan, and the map of classes."""

import numpy as np
from matplotlib import colormaps
from numpy.typing import NDArray
from PIL import Image

# Apart without colour vision too. Indeterminate is also hatched, and malignant outlined.
COLOURS = {
    "adipose": "#f0c800",
    "benign_dense": "#2b8cde",
    "malignant": "#e0201b",
    "indeterminate": "#ffffff",
}
OCT_COLOURS, ATTENUATION_COLOURS = "gray", "viridis"


def display_range(image: NDArray[np.float32], low: float | None = None) -> tuple[float, float]:
    """Whole numbers that leave out the extreme 1 % at each end."""
    sample = image.ravel()[:: 1 + 2 * (image.size // 2**19)]
    known = sample[np.isfinite(sample)]
    first, last = np.percentile(known, (1, 99)) if known.size else (0, 1)
    low = float(np.floor(first)) if low is None else low
    return low, max(float(np.ceil(last)), low + 1)


def coloured(image: NDArray[np.float32], limits: tuple[float, float], colours: str) -> Image.Image:
    """Black where there is no value."""
    low, high = limits
    levels = ((image - low) * (254 / (high - low))).clip(0, 254) + 1.5
    picture = Image.fromarray(np.nan_to_num(levels, copy=False).astype(np.uint8))
    picture.putpalette(bytes(3) + _table(colours, 255).tobytes())
    return picture


def gradient(colours: str) -> str:
    """The stops of a CSS gradient."""
    return ", ".join(f"#{rgb.tobytes().hex()}" for rgb in _table(colours, 9))


def _table(colours: str, count: int) -> NDArray[np.uint8]:
    return np.asarray(colormaps[colours](np.linspace(0, 1, count), bytes=True))[:, :3]
