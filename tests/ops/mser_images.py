"""Images for the tests and benchmarks of MSER."""

import numpy as np
import tifffile
from PIL import Image
from scipy import ndimage

FLUORESCENT = (
    "cropped_reactive_core.ome.tiff",
    "pyramid_2ch.ome.tiff",
    "small_vectra.qptiff",
    "stardist_img2d.tif",
    "unmicst_105.tif",
)


def cultures(shared):
    """The 60 real images of fluorescent nuclei."""
    paths = sorted((shared / "data/dsb2018_fluo/images").glob("*.png"))
    return [np.asarray(Image.open(path))[..., 0] for path in paths]


def channels(shared, name):
    """A real fluorescent file, as channels × H × W of 8 bits."""
    samples = tifffile.imread(shared / "data/slide_formats" / name)
    samples = samples.reshape(-1, *samples.shape[-2:])
    if samples.dtype == np.uint8:
        return samples
    return (samples * (255 / samples.max((1, 2), keepdims=True).clip(1))).astype(np.uint8)


def blobs(shape, seed=0, sigma=4.0, levels=256, noise=0.03):
    """Synthetic: smooth hills under fine noise."""
    rng = np.random.default_rng(seed)
    hills = ndimage.gaussian_filter(rng.normal(size=shape), sigma, mode="wrap")
    hills += rng.normal(0, noise * hills.std(), shape)
    return np.rint((hills - hills.min()) * (levels - 1) / (np.ptp(hills) or 1)).astype(np.uint8)


def patterns(height, width):
    """Synthetic images at the extremes of a component tree's shape."""
    y, x = np.ogrid[:height, :width]
    noise = np.random.default_rng(0).integers(0, 256, (height, width), np.uint8)
    flat = np.zeros_like(noise)
    byte_y, byte_x = y.astype(np.uint8), x.astype(np.uint8)
    winding = (y % 2 == 0) | (x == np.where(y % 4 == 1, width - 1, 0))
    return {
        "black": flat,
        "flat": flat + 77,
        "white": flat + 255,
        "noise": noise,
        "two-level noise": noise // 150,
        "checkerboard": (byte_y + byte_x) % 2 * 255,
        "coarse checkerboard": (byte_y // 7 + byte_x // 7) % 2 * 255,
        "dots": (byte_y % 2 | byte_x % 2) ^ 1,
        "ramp": flat + (x * 256 // width).astype(np.uint8),
        "sawtooth": byte_y + byte_x,
        "comb of ramps": byte_y % 2 * byte_x,  # a node for every other pixel, 255 deep
        "winding line": winding * (noise // 64 + 100),
    }
