"""What a user would write in place of fastmargin. Each maps an RGB array to the score H / M."""

import copy

import cv2
import numpy as np
import torch
from torch.nn import functional

from fastmargin.ops.gather import IMAGENET_MEAN, IMAGENET_STD

PATCH, SIDE = 400, 224


class Peer:
    def __init__(self, resnet, densenet, booster, device):
        self.resnet, self.densenet = (copy.deepcopy(n).to(device) for n in (resnet, densenet))
        self.booster, self.device = booster, device
        self.mean, self.std = (
            torch.tensor(v, device=device)[:, None, None] for v in (IMAGENET_MEAN, IMAGENET_STD)
        )

    def normalized(self, images):
        return (images / 255 - self.mean) / self.std

    def grad_cam(self, overview):
        """The backward pass goes through the head only."""
        with torch.no_grad():
            maps = self.densenet.forward_features(overview)
        leaf = maps.clone().requires_grad_()
        slope = torch.autograd.grad(self.densenet.forward_head(leaf).max(), leaf)[0][0]
        totals = maps[0].sum((1, 2), keepdim=True)
        weights = (slope.relu() * slope**2 / (slope**2 * (2 + totals * slope) + 1e-6)).sum((1, 2))
        heat = (weights[:, None, None] * maps[0]).sum(0).relu()
        heat -= heat.min()
        return heat / heat.max()

    def score(self, features, importance):
        malignant = self.booster.inplace_predict(features.float().cpu().numpy()) > 0.5
        return float((malignant & (importance >= 0.25)).mean())


class Plain(Peer):
    """The paper's steps in order, with each library's defaults."""

    def __call__(self, image):
        height, width = (PATCH * round(side / PATCH) for side in image.shape[:2])
        image = cv2.resize(image, (width, height))
        kept = []
        for y in range(0, height, PATCH):
            for x in range(0, width, PATCH):
                cell = slice(y, y + PATCH), slice(x, x + PATCH)
                if np.mean(cv2.cvtColor(image[cell], cv2.COLOR_RGB2GRAY) > 5) >= 0.8:
                    kept.append(cell)
        features = []
        for start in range(0, len(kept), 32):
            with torch.no_grad():
                features.append(self.resnet(self.batch(image[c] for c in kept[start : start + 32])))
        heat = cv2.resize(self.grad_cam(self.batch([image])).cpu().numpy(), (width, height))
        return self.score(torch.cat(features), np.array([heat[cell].mean() for cell in kept]))

    def batch(self, images):
        resized = torch.from_numpy(np.stack([cv2.resize(i, (SIDE, SIDE)) for i in images]))
        return self.normalized(resized.to(self.device).permute(0, 3, 1, 2))


class Tuned(Peer):
    """Half precision, channels last, everything on the device, and no full-size map.

    It saves further time by dropping the cells at the edge that are not whole, and by taking its
    overview from every eighth pixel.
    """

    def __init__(self, *arguments):
        super().__init__(*arguments)
        self.on_gpu = self.device == "cuda"
        self.half = torch.float16 if self.on_gpu else torch.bfloat16
        self.resnet.to(self.half, memory_format=torch.channels_last)
        torch.backends.cudnn.benchmark = True

    def __call__(self, image):
        rows, cols = (side // PATCH for side in image.shape[:2])
        image = image[: rows * PATCH, : cols * PATCH]
        pixels = torch.from_numpy(image).to(self.device)
        if self.on_gpu:
            luma = torch.tensor([0.299, 0.587, 0.114], dtype=torch.half, device="cuda")
            tissue = pixels.half() @ luma > 5.5
        else:
            tissue = torch.from_numpy(cv2.cvtColor(image, cv2.COLOR_RGB2GRAY) > 5)
        per_line = tissue.view(rows, PATCH, cols, PATCH).sum(-1, dtype=torch.int16)
        valid = per_line.sum(1) >= 0.8 * PATCH * PATCH

        grid = pixels.unfold(0, PATCH, PATCH).unfold(1, PATCH, PATCH).permute(0, 1, 3, 4, 2)
        with torch.no_grad():
            batches = grid[valid].split(256 if self.on_gpu else 8)
            features = torch.cat([self.resnet(self.batch(b).to(self.half)) for b in batches])
        heat = self.grad_cam(self.batch(pixels[None, ::8, ::8]))[None, None]
        heat = functional.interpolate(heat, (8 * rows, 8 * cols), mode="bilinear")
        return self.score(features, functional.avg_pool2d(heat, 8)[0, 0][valid].cpu().numpy())

    def batch(self, images):
        images = images.permute(0, 3, 1, 2)
        if self.on_gpu:  # the CPU resamples bytes directly, and faster
            images = images.float()
        resized = functional.interpolate(images, (SIDE, SIDE), mode="bilinear", antialias=True)
        return self.normalized(resized)
