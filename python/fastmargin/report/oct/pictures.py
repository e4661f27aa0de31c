"""En face images, and the map of classes."""

from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw

from fastmargin.report import overlay
from fastmargin.report.oct import wording
from fastmargin.report.overlay import BACKSLASH, SLASH, SQUARE, Key
from fastmargin.report.pictures import PREVIEW_SIDE, ramp

if TYPE_CHECKING:
    from fastmargin.oct.tissue.result import Result

# Apart without colour vision too. Indeterminate is also hatched, and malignant outlined.
COLOURS = {
    "adipose": "#f0c800",
    "benign_dense": "#2b8cde",
    "indeterminate": "#ffffff",
    "malignant": "#e0201b",
}
# Neither reaches black, which is where there is no value.
GREYS, HEAT = np.arange(1, 256, dtype=np.uint8)[:, None].repeat(3, 1), ramp(255, start=0.15)
_STROKES = {"indeterminate": (SLASH,), "malignant": (SQUARE, SLASH, BACKSLASH)}


def en_face_picture(image: NDArray[np.float32]) -> Image.Image:
    """In grey, as the report shows it."""
    return Image.fromarray(levels(image, display_range(image)))


def previewed(image: NDArray[np.float32]) -> NDArray[np.float32]:
    """Every A-scan, or of a scan too large for a page every few."""
    step = -(-max(image.shape) // PREVIEW_SIDE)
    return image[::step, ::step]


def display_range(image: NDArray[np.float32], low: float | None = None) -> tuple[float, float]:
    """Whole numbers that leave out the extreme 1 % at each end."""
    sample = image.ravel()[:: 1 + 2 * (image.size // 2**19)]
    known = sample[np.isfinite(sample)]
    first, last = np.percentile(known, (1, 99)) if known.size else (0, 1)
    low = float(np.floor(first)) if low is None else low
    return low, max(float(np.ceil(last)), low + 1)


def levels(image: NDArray[np.float32], limits: tuple[float, float]) -> NDArray[np.uint8]:
    """From 1 to 255, and 0 where there is no value."""
    low, high = limits
    scaled = ((image - low) * (254 / (high - low))).clip(0, 254) + 1.5
    return np.asarray(np.nan_to_num(scaled, copy=False), np.uint8)


def heat_picture(image: NDArray[np.float32], limits: tuple[float, float]) -> Image.Image:
    picture = Image.fromarray(levels(image, limits))
    picture.putpalette(bytes(3) + HEAT.tobytes())
    return picture.convert("RGB")


def class_overlay(result: "Result", en_face: Image.Image, name: str) -> Image.Image:
    """True to shape, where voxels are not square."""
    y_um, x_um, _ = result.provenance.scanner.voxel_um
    rows, columns = result.oct_db.shape
    picture = overlay.fitted(en_face, (columns * x_um, rows * y_um))
    draw, labels = ImageDraw.Draw(picture, "RGBA"), result.sub_images.label
    cell = np.divide(picture.size, labels.shape[::-1])
    keys = [Key(wording.words(k), c, 3, _STROKES.get(k, (SQUARE,))) for k, c in COLOURS.items()]
    for label, key in zip(COLOURS, keys, strict=True):
        for corner in np.argwhere(labels == label)[:, ::-1]:
            draw.rectangle([*(corner * cell), *((corner + 1) * cell)], f"{key.colour}55")
            lines = [(corner + np.array(line)) * cell for line in key.strokes]
            overlay.stroke(draw, lines, key.colour, 3 if label in _STROKES else 1, halo=False)
    overlay.add_scale_bar(picture, columns, x_um)
    return overlay.framed(picture, wording.statement(result, name), keys)
