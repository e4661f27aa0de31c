"""What a user would write in place of fastmargin. Each maps an RGB array to the score H / M."""

import copy
import platform
from collections.abc import Iterable
from typing import Any, TypeAlias

import numpy as np
import safetensors.torch
import timm
import torch
import xgboost
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

from fastmargin._extras import needs_extra
from fastmargin.errors import InputError

with needs_extra("bench", "timing the peers"):
    import cv2

Pixels: TypeAlias = NDArray[Any]

SIDE = 224


def load_network(name: str, weights: bytes, *, features_only: bool) -> Any:
    """As timm builds it."""
    state = safetensors.torch.load(weights)
    network = timm.create_model(name, num_classes=0 if features_only else None)
    network.load_state_dict(state, strict=not features_only)  # the weights may have a classifier
    return network.eval()


def read_image(path: str) -> Pixels:
    image = cv2.imread(path, cv2.IMREAD_COLOR_RGB)
    if image is None:
        raise InputError(f"OpenCV cannot read {path}")
    return image


class Input:
    """What a network takes."""

    def __init__(self, network: Any, device: str) -> None:
        config = network.pretrained_cfg
        self.size = config["input_size"][1:] if config["fixed_input_size"] else (SIDE, SIDE)
        self.mean, self.std = (
            torch.tensor(config[name], device=device)[:, None, None] for name in ("mean", "std")
        )

    def normalized(self, images: Tensor) -> Tensor:
        return (images / 255 - self.mean) / self.std


class Peer:
    def __init__(
        self, resnet: Any, densenet: Any, booster: xgboost.Booster, device: str, patch: int = 400
    ) -> None:
        self.resnet, self.densenet = (copy.deepcopy(n).to(device) for n in (resnet, densenet))
        self.booster, self.device, self.patch = booster, device, patch
        self.for_resnet, self.for_densenet = Input(resnet, device), Input(densenet, device)
        self.precision = "fp32"
        self.patches = 0  # how many the last call classified

    def grad_cam(self, overview: Tensor) -> Tensor:
        """The backward pass goes through the head only."""
        with torch.no_grad():
            maps = self.densenet.forward_features(overview)
        leaf = maps.clone().requires_grad_()
        slope = torch.autograd.grad(self.densenet.forward_head(leaf).max(), leaf)[0][0]
        totals = maps[0].sum((1, 2), keepdim=True)
        weights = (slope.relu() * slope**2 / (slope**2 * (2 + totals * slope) + 1e-6)).sum((1, 2))
        heat: Tensor = (weights[:, None, None] * maps[0]).sum(0).relu()
        heat -= heat.min()
        return heat / heat.max()

    def score(self, features: Tensor, importance: NDArray[Any]) -> float:
        self.patches = len(features)
        malignant = self.booster.inplace_predict(features.float().cpu().numpy()) > 0.5
        return float((malignant & (importance >= 0.25)).mean())


class Plain(Peer):
    """The paper's steps in order, with each library's defaults."""

    def __call__(self, image: Pixels) -> float:
        patch = self.patch
        height, width = (patch * round(side / patch) for side in image.shape[:2])
        image = cv2.resize(image, (width, height))
        kept = []
        for y in range(0, height, patch):
            for x in range(0, width, patch):
                cell = slice(y, y + patch), slice(x, x + patch)
                if np.mean(cv2.cvtColor(image[cell], cv2.COLOR_RGB2GRAY) > 5) >= 0.8:
                    kept.append(cell)
        features = []
        for start in range(0, len(kept), 32):
            with torch.no_grad():
                cells = (image[cell] for cell in kept[start : start + 32])
                features.append(self.resnet(self.batch(cells, self.for_resnet)))
        coarse = self.grad_cam(self.batch([image], self.for_densenet)).cpu().numpy()
        heat = cv2.resize(coarse, (width, height))
        return self.score(torch.cat(features), np.array([heat[cell].mean() for cell in kept]))

    def batch(self, images: Iterable[Pixels], wanted: Input) -> Tensor:
        resized = torch.from_numpy(np.stack([cv2.resize(i, wanted.size) for i in images]))
        return wanted.normalized(resized.to(self.device).permute(0, 3, 1, 2))


class Tuned(Peer):
    """Half precision, channels last, everything on the device, and no full-size map.

    It saves further time by dropping the cells at the edge that are not whole, and by taking its
    overview from every eighth pixel. It stays in fp32 on a processor that only emulates bf16.
    """

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self.on_gpu = self.device.startswith("cuda")
        self.precision = "fp16" if self.on_gpu else "bf16" if _has_bf16() else "fp32"
        self.half = {"fp16": torch.float16, "bf16": torch.bfloat16}.get(self.precision, torch.float)
        self.resnet.to(self.half, memory_format=torch.channels_last)
        torch.backends.cudnn.benchmark = True

    def __call__(self, image: Pixels) -> float:
        patch = self.patch
        rows, cols = (side // patch for side in image.shape[:2])
        image = image[: rows * patch, : cols * patch]
        pixels = torch.from_numpy(image).to(self.device)
        if self.on_gpu:
            luma = torch.tensor([0.299, 0.587, 0.114], dtype=torch.half, device=self.device)
            tissue = pixels.half() @ luma > 5.5
        else:
            tissue = torch.from_numpy(cv2.cvtColor(image, cv2.COLOR_RGB2GRAY) > 5)
        per_line = tissue.view(rows, patch, cols, patch).sum(-1, dtype=torch.int16)
        valid = per_line.sum(1) >= 0.8 * patch * patch

        grid = pixels.unfold(0, patch, patch).unfold(1, patch, patch).permute(0, 1, 3, 4, 2)
        with torch.no_grad():
            batches = grid[valid].split(256 if self.on_gpu else 8)
            features = [self.resnet(self.batch(b, self.for_resnet).to(self.half)) for b in batches]
        heat = self.grad_cam(self.batch(pixels[None, ::8, ::8], self.for_densenet))[None, None]
        heat = functional.interpolate(heat, (8 * rows, 8 * cols), mode="bilinear")
        importance = functional.avg_pool2d(heat, 8)[0, 0][valid].cpu().numpy()
        return self.score(torch.cat(features), importance)

    def batch(self, images: Tensor, wanted: Input) -> Tensor:
        images = images.permute(0, 3, 1, 2)
        if self.on_gpu:  # the CPU resamples bytes directly, and faster
            images = images.float()
        resized = functional.interpolate(images, wanted.size, mode="bilinear", antialias=True)
        return wanted.normalized(resized)


def _has_bf16() -> bool:
    if platform.machine() in ("x86_64", "AMD64"):
        return torch.cpu._is_avx512_bf16_supported()
    return torch.backends.mkldnn.is_available() and bool(
        torch.ops.mkldnn._is_mkldnn_bf16_supported()
    )
