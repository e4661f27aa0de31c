"""Synthetic specimens that look like deep-UV surfaces, for the demo, the tests and the benchmarks.

They have green stroma and fat, dense blue nuclei in tumour, and a black surround. Real nuclei glow
red with the paper's stains: the difference lets a model trained on these refuse every real slide.
They are far easier to classify than tissue, and support no claim about accuracy.
"""

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from scipy import ndimage, spatial

from fastmargin.errors import InputError

_TILE = 640  # px of each repeating texture; no multiple of the patch size
_MAP = 192  # samples along each side of the specimen's coarse maps
_BAND = 1024  # rows painted at once
_NUCLEUS = np.array([135, 150, 250], np.float32)

Field = NDArray[np.float32]


def synthetic_specimen(
    height: int, width: int, *, tumour: float = 0.0, fill: float = 0.65, seed: int = 0
) -> NDArray[np.uint8]:
    """An RGB image in which tissue covers the share `fill`, and one tumour that share of it."""
    if min(height, width) < 1 or not (0 <= tumour <= 1 and 0 < fill <= 1):
        raise InputError("the sides must be positive, tumour from 0 to 1 and fill above 0, up to 1")
    random = np.random.default_rng(seed)
    green = np.array([30, 104, 62]) * random.uniform(0.88, 1.12, 3)
    textures = _stroma(random, green, 150), _fat(random, green), _tumour(random, green)

    reach = _blob(random, centre=(0, 0))
    edge = np.quantile(reach, fill) if fill < 1 else reach.max() + 1
    light = np.clip(
        0.8 + 0.1 * _noise(random, _MAP, 7) + 0.05 * _noise(random, _MAP, 1.5), 0.4, 1
    ) * _step(edge - reach, 0.012)
    fat = _step(_noise(random, _MAP, 10) - 0.35, 0.2)
    spread = _blob(random, centre=random.uniform(-0.2, 0.2, 2))
    cancer = _step(np.quantile(spread[reach < edge], tumour) - spread, 0.04) * (tumour > 0)
    maps = [Image.fromarray((255 * field).astype(np.uint8)) for field in (fat, cancer, light)]

    image = np.empty((height, width, 3), np.uint8)
    for top in range(0, height, _BAND):
        bottom = min(height, top + _BAND)
        box = (0, top * _MAP / height, _MAP, bottom * _MAP / height)
        masks = [m.resize((width, bottom - top), Image.Resampling.BILINEAR, box) for m in maps]
        band, *layers = (_tiled(texture, top, bottom, width) for texture in textures)
        for layer, mask in zip(layers, masks, strict=False):
            band.paste(layer, mask=mask)
        lit = Image.composite(band, Image.new("RGB", band.size), masks[-1])
        image[top:bottom] = np.asarray(lit)
    return image


def _tiled(texture: Field, top: int, bottom: int, width: int) -> Image.Image:
    rows = texture.clip(0, 255).astype(np.uint8)[np.arange(top, bottom) % _TILE]
    return Image.fromarray(np.tile(rows, (1, -(-width // _TILE), 1))[:, :width])


def _blur(values: NDArray[np.floating], sigma: float | tuple[float, float]) -> Field:
    """Periodic, so that textures tile."""
    spectrum = ndimage.fourier_gaussian(np.fft.rfft2(values), sigma, n=len(values))
    return np.fft.irfft2(spectrum).astype(np.float32)


def _noise(random: np.random.Generator, side: int, sigma: float | tuple[float, float]) -> Field:
    smooth = _blur(random.standard_normal((side, side), np.float32), sigma)
    return np.asarray(smooth / smooth.std())


def _step(values: NDArray[np.floating], width: float) -> Field:
    return np.asarray(np.clip(0.5 + values / width, 0, 1), np.float32)


def _blob(random: np.random.Generator, centre: NDArray[np.floating] | tuple[int, int]) -> Field:
    """Distance from the centre, roughened so that its contours are irregular outlines."""
    y, x = np.ogrid[-1 : 1 : _MAP * 1j, -1 : 1 : _MAP * 1j]
    rough = 1 + 0.05 * _noise(random, _MAP, 14) + 0.01 * _noise(random, _MAP, 3)
    return np.asarray(np.hypot(y - centre[0], x - centre[1]) * rough, np.float32)


def _with_nuclei(random: np.random.Generator, ground: Field, count: int) -> Field:
    crowding = np.exp(0.4 * _noise(random, _TILE, 12))
    seeds = random.random((_TILE, _TILE)) < crowding * (count / crowding.sum())
    cover = np.clip(45 * _blur(seeds.astype(np.float32), 3), 0, 0.9)[..., None]
    grain = 1 + 0.07 * _noise(random, _TILE, 1.2)[..., None]
    return np.asarray((ground * (1 - cover) + _NUCLEUS * cover) * grain)


def _stroma(random: np.random.Generator, colour: NDArray[np.floating], nuclei: int) -> Field:
    fibres = _noise(random, _TILE, (2.5, 12) if random.random() < 0.5 else (12, 2.5))
    shade = 1 + 0.08 * fibres + 0.06 * _noise(random, _TILE, 14)
    return _with_nuclei(random, np.asarray(shade[..., None] * colour, np.float32), nuclei)


def _tumour(random: np.random.Generator, green: NDArray[np.floating]) -> Field:
    return _stroma(random, green * (1.5, 0.85, 1.7), nuclei=int(random.uniform(2000, 3000)))


def _fat(random: np.random.Generator, green: NDArray[np.floating]) -> Field:
    """Dark cells with bright walls, where the two nearest centres are about equally far."""
    half = _TILE // 2
    cells = spatial.KDTree(random.random((170, 2)) * half, boxsize=half)
    distances, _ = cells.query(np.indices((half, half)).reshape(2, -1).T, k=2)
    walls = np.exp((distances[:, 0] - distances[:, 1]) / 2.5).reshape(half, half)
    shade = _blur(0.42 + 0.75 * walls.repeat(2, 0).repeat(2, 1), 1.5)
    return _with_nuclei(random, np.asarray(shade[..., None] * green, np.float32), 50)
