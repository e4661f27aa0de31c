"""Two other ways to the regions of `ops.mser`: VLFeat, and a sweep that labels every threshold."""

import ctypes
import ctypes.util
import functools

import numpy as np
import pytest
from scipy import ndimage

DEFAULTS = {"delta": 6, "min_area": 35, "max_area": 500, "max_variation": 2.5, "min_diversity": 0.5}
EIGHT = np.ones((3, 3), bool)


def sweep(gray, **changes):
    """The bright regions, from the definition, as masks keyed by their seeds' flat indices."""
    delta, min_area, max_area, max_variation, min_diversity = (DEFAULTS | changes).values()
    pixels, level = {}, {}
    for threshold in np.unique(gray).tolist():
        labels, _ = ndimage.label(gray >= threshold, EIGHT)
        for label in np.unique(labels[gray == threshold]):
            seed = int(np.argmax((labels == label) & (gray == threshold)))
            pixels[seed], level[seed] = labels == label, threshold
    area = {seed: int(mask.sum()) for seed, mask in pixels.items()}
    # From the root down, ending with the node itself.
    path = {seed: [other for other in pixels if pixels[other].flat[seed]] for seed in pixels}

    def ratio(a, b):
        return np.float32(a) / np.float32(b)

    def variation(seed):
        top = next(other for other in path[seed] if level[other] >= level[seed] - delta)
        return ratio(area[top] - area[seed], area[seed])

    root, *others = pixels
    removed = set()
    for seed in others:
        parent = path[seed][-2]
        if level[parent] == level[seed] - 1:
            removed.add(parent if variation(seed) < variation(parent) else seed)
    kept = {}
    for seed in others:
        outer = area[[root, *(other for other in path[seed] if other in kept)][-1]]
        if (
            seed not in removed
            and variation(seed) < np.float32(max_variation)
            and min_area <= area[seed] <= max_area
            and ratio(outer - area[seed], outer) >= np.float32(min_diversity)
        ):
            kept[seed] = pixels[seed]
    return dict(sorted(kept.items()))


class _VlMserFilt(ctypes.Structure):
    """As vl/mser.h lays it out. Its accessors are inline, so the library does not export them."""

    _fields_ = (
        ("before_seeds", ctypes.c_void_p * 11),
        ("seeds", ctypes.POINTER(ctypes.c_uint)),
        ("extremal_count", ctypes.c_int),
        ("seed_count", ctypes.c_int),
        ("before_delta", ctypes.c_int * 10),
        ("delta", ctypes.c_int),
        ("max_area", ctypes.c_double),
        ("min_area", ctypes.c_double),
        ("max_variation", ctypes.c_double),
        ("min_diversity", ctypes.c_double),
    )


@functools.cache
def _vlfeat():
    name = ctypes.util.find_library("vl")
    if name is None:
        pytest.skip("needs VLFeat: apt-get install libvlfeat-dev")
    library = ctypes.CDLL(name)
    library.vl_mser_new.restype = ctypes.POINTER(_VlMserFilt)
    return library


def vlfeat_seeds(gray, **changes):
    """For each of VLFeat's bright regions, the flat index of some pixel at its level."""
    library, settings = _vlfeat(), DEFAULTS | changes
    # VLFeat finds dark regions, and takes areas as float32 shares of the image.
    inverse = np.ascontiguousarray(~gray)
    settings["min_area"] = (settings["min_area"] - 0.5) / gray.size
    settings["max_area"] = (settings["max_area"] + 0.5) / gray.size
    handle = library.vl_mser_new(2, (ctypes.c_int * 2)(gray.shape[1], gray.shape[0]))
    for name, value in settings.items():
        setattr(handle.contents, name, value)
    library.vl_mser_process(handle, ctypes.c_void_p(inverse.ctypes.data))
    seeds = handle.contents.seeds[: handle.contents.seed_count]
    library.vl_mser_delete(handle)
    return seeds


def _component(gray, y, x):
    """The pixels connected to (y, x) at its level or above, as sorted flat indices."""
    reach = 24
    while True:
        top, left = max(y - reach, 0), max(x - reach, 0)
        window = gray[top : y + reach + 1, left : x + reach + 1]
        labels, _ = ndimage.label(window >= gray[y, x], EIGHT)
        ys, xs = np.nonzero(labels == labels[y - top, x - left])
        if max(abs(ys + top - y).max(), abs(xs + left - x).max()) < reach:
            return (ys + top) * gray.shape[1] + xs + left
        reach *= 4


def vlfeat(gray, **changes):
    """VLFeat's bright regions, each as sorted flat indices."""
    return [_component(gray, *divmod(i, gray.shape[1])) for i in vlfeat_seeds(gray, **changes)]


def described(gray, regions):
    """What `ops.mser` should give for bright regions that are given as sorted flat indices."""
    values = gray.ravel()
    by_seed = dict(sorted((pixels[values[pixels].argmin()], pixels) for pixels in regions))
    seeds, regions = np.array(list(by_seed), int), list(by_seed.values())
    owner, parent = np.full(gray.size, -1), np.empty(len(seeds), int)
    for row in np.argsort(values[seeds]):
        parent[row], owner[regions[row]] = owner[seeds[row]], row
    points = [np.array(np.divmod(pixels, gray.shape[1])) for pixels in regions]
    centred = [p - p.mean(1, keepdims=True) for p in points]
    return {
        "mask": owner.reshape(gray.shape) >= 0,
        "seed": np.stack(np.divmod(seeds, gray.shape[1]), 1),
        "level": values[seeds],
        "area": [len(pixels) for pixels in regions],
        "parent": parent,
        "centroid": np.reshape([p.mean(1) for p in points], (-1, 2)),
        "covariance": np.reshape(
            [np.array([y @ y, y @ x, x @ x]) / len(y) for y, x in centred], (-1, 3)
        ),
    }
