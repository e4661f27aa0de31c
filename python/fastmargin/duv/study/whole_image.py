"""The paper's baseline: the feature network, fine-tuned on whole images."""

import functools

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from fastmargin.duv.study.study import Study
from fastmargin.io.cache import key_of
from fastmargin.learning import loop
from fastmargin.learning.splits import Fold
from fastmargin.networks.backbones import feature_network

# The paper's. It names no optimiser.
EPOCHS, _BATCH_SIZE, _LEARNING_RATE, _DROPOUT = 100, 4, 0.006, 0.4


def whole_image_scores(study: Study, fold: Fold, epochs: int, seed: int) -> NDArray[np.float32]:
    """The probability of cancer in each slide that the fold tests."""
    malignant = (study.cohort.labels[fold.train] == "malignant").astype(np.int64)
    images = [[study.keys[case] for case in cases] for cases in (fold.train, fold.test)]
    key = key_of("whole image", images, malignant.tolist(), epochs, seed)
    if kept := study.cache.get(key):
        return kept["scores"]

    backbone = feature_network(study.features)
    mean, std = (255 * torch.tensor(v)[:, None, None] for v in (backbone.mean, backbone.std))

    def prepare(pixels: Tensor, *labels: Tensor) -> tuple[Tensor, ...]:
        planes = pixels.permute(0, 3, 1, 2).float()
        planes = nn.functional.interpolate(planes, backbone.side, mode="bilinear", antialias=True)
        return (planes - mean.to(planes.device)) / std.to(planes.device), *labels

    width = max(description.features.shape[2] for description in study.descriptions)
    with loop.seeded(seed):
        network = nn.Sequential(backbone.module, nn.Dropout(_DROPOUT), nn.Linear(width, 2))
    recipe = loop.Recipe(
        loss=nn.functional.cross_entropy,
        optimizer=functools.partial(torch.optim.SGD, lr=_LEARNING_RATE, fused=True),
        epochs=epochs,
        batch_size=_BATCH_SIZE,
        augment=_flip_and_turn,
        prepare=prepare,
        seed=seed,
    )
    taught, tested = (
        np.stack([study.descriptions[case].overview for case in cases])
        for cases in (fold.train, fold.test)
    )
    device, threads = study.plan.device, study.threads
    loop.fit(
        network.requires_grad_(),
        (taught, malignant),
        None,
        recipe,
        device=device,
        threads=threads,
        progress=study.progress,
        title="whole images",
    )
    logits = loop.predict(
        network, (tested,), batch_size=_BATCH_SIZE, prepare=prepare, device=device, threads=threads
    )
    scores = torch.from_numpy(logits).softmax(1)[:, 1].numpy()
    study.cache.put(key, {"scores": scores})
    return scores


def _flip_and_turn(pixels: Tensor, labels: Tensor) -> tuple[Tensor, Tensor]:
    ways = torch.randint(8, (len(pixels),)).tolist()
    turned = [image.rot90(way) for image, way in zip(pixels, ways, strict=True)]
    return torch.stack(
        [t.flip(0) if w > 3 else t for t, w in zip(turned, ways, strict=True)]
    ), labels
