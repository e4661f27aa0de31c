import numpy as np
from hypothesis import strategies as st

seeds = st.integers(0, 2**32 - 1)


def noise(height, width, seed=0, high=256, dtype=np.uint8):
    return np.random.default_rng(seed).integers(0, high, (height, width, 3), dtype=dtype)


def read_only(image):
    image = image.copy()
    image.flags.writeable = False
    return image


def with_alpha(image):
    return np.dstack([image, np.full_like(image[..., :1], 77)])


def misaligned(image):
    moved = np.empty(image.nbytes + 1, np.uint8)[1:].view(image.dtype).reshape(image.shape)
    moved[:] = image
    return moved


# The same pixels, laid out in memory in other ways.
LAYOUTS = {
    "read-only": read_only,
    "bgr": lambda a: a[..., ::-1].copy()[..., ::-1],
    "rgba": lambda a: with_alpha(a)[..., :3],
    "bgra": lambda a: with_alpha(a[..., ::-1])[..., 2::-1],
    "planar": lambda a: a.transpose(2, 0, 1).copy().transpose(1, 2, 0),
    "fortran": np.asfortranarray,
    "bottom-up": lambda a: a[::-1].copy()[::-1],
    "mirrored": lambda a: a[:, ::-1].copy()[:, ::-1],
    "cropped": lambda a: np.pad(a, [(1, 2), (3, 4), (0, 0)])[1:-2, 3:-4],
    "every-other": lambda a: a.repeat(2, 0).repeat(2, 1)[::2, ::2],
    "misaligned": misaligned,
}
