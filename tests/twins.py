"""Each kernel, stated plainly in NumPy."""

import numpy as np


def edges(length, parts):
    return np.arange(parts + 1) * length // parts


def cell_edges(length, patch_size):
    return edges(length, max(1, int(length / patch_size + 0.5)))


def box_means(values, y_edges, x_edges):
    sums = np.add.reduceat(np.add.reduceat(values.astype(float), y_edges[:-1]), x_edges[:-1], 1)
    return (sums.T / np.outer(np.diff(x_edges), np.diff(y_edges))).T


def cell_means(values, patch_size):
    return box_means(values, *(cell_edges(n, patch_size) for n in values.shape))


def foreground_fraction(rgb, patch_size=400, threshold=5):
    gray = (rgb.astype(np.int32) @ np.array([9798, 19235, 3735], np.int32) + 16384) >> 15
    return cell_means(gray > threshold, patch_size)


def overview(rgb, side=224):
    return box_means(rgb, *(edges(n, side) for n in rgb.shape[:2]))


def triangle_filter(source, target):
    scale = source / target
    distance = (np.arange(source) + 0.5) - (np.arange(target)[:, None] + 0.5) * scale
    weights = np.maximum(0, 1 - np.abs(distance) / max(scale, 1))
    return weights / weights.sum(1, keepdims=True)


def resize(values, height, width):
    down, across = triangle_filter(len(values), height), triangle_filter(values.shape[1], width)
    return np.einsum("iy,yx...,jx->ij...", down, values.astype(float), across, optimize=True)


def normalize(rgb):
    return (rgb / 255 - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]


def gather_patch(rgb, box, side=224):
    y, x, height, width = box
    return normalize(resize(rgb[y : y + height, x : x + width], side, side))


def region_means(heat, size, patch_size=400):
    for axis, length in enumerate(size):
        samples = heat.shape[axis]
        at = (np.arange(length) + 0.5) * samples / length - 0.5
        heat = np.apply_along_axis(lambda v, at=at: np.interp(at, np.arange(len(v)), v), axis, heat)
    return cell_means(heat, patch_size)


def relu_max_pool(maps):
    padded = np.pad(maps, [(0, 0), (1, 1), (1, 1), (0, 0)])
    windows = np.lib.stride_tricks.sliding_window_view(padded, (3, 3), axis=(1, 2))
    return windows[:, ::2, ::2].max(axis=(-2, -1), initial=0)


def texture(cell, step_px=3, threshold=5):
    height, width, _ = cell.shape
    y, x = np.ix_(np.arange(1, 32, 2) * height // 32, np.arange(1, 128, 2) * width // 128)

    def at(down, across):
        return cell[(y + down).clip(0, height - 1), (x + across).clip(0, width - 1)].astype(int)

    def detail(down, across):
        return abs(2 * at(0, 0) - at(down, across) - at(-down, -across))

    fine, coarse = (max(low, int(n * step_px + 0.5)) for low, n in ((1, 1), (2, 4)))
    columns = [np.ones((16, 64), int), at(0, 0), at(0, 0).max(2) >= 254]
    columns += [
        detail(0, coarse) + detail(coarse, 0),
        detail(0, fine).sum(2),
        detail(fine, 0).sum(2),
    ]
    return np.dstack(columns)[foreground_fraction(at(0, 0), 1, threshold) > 0].sum(0)
