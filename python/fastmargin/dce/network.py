"""The three networks, and the detector that one of them starts from."""

import itertools
from typing import Self

import torch
from torch import Tensor, nn

from fastmargin.dce.settings import CLASSES, PHASES, Settings

_CELL = 5  # a cell's say in the box, then its x and y from the cell, its width and its height


class Block(nn.Module):
    """The residual link runs from the first convolution's output to the last one's ReLU."""

    def __init__(self, before: int, width: int, convolutions: int, kernel: int) -> None:
        super().__init__()
        layers: list[nn.Module] = []
        for channels in (before, *[width] * (convolutions - 1)):
            convolution = nn.Conv2d(channels, width, kernel, padding=kernel // 2, bias=False)
            layers += [convolution, nn.BatchNorm2d(width), nn.ReLU()]
        self.first, self.rest = nn.Sequential(*layers[:3]), nn.Sequential(*layers[3:-1])
        self.relu = layers[-1]

    def forward(self, images: Tensor) -> Tensor:
        maps = self.first(images)
        out: Tensor = self.relu(self.rest(maps) + maps)
        return out


class Detector(nn.Module):
    """From slices to the centre x and y, the width and the height of a box, from 0 to 1."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.trunk, self.cells = _trunk(width), nn.Conv2d(8 * width, _CELL, 1)

    def forward(self, images: Tensor) -> Tensor:
        return boxes_of(self.cells(self.trunk(images)))


class Encoder(nn.Module):
    """From slices to their features. With a detector, its cells follow them in the same row."""

    def __init__(self, width: int, detects: bool) -> None:
        super().__init__()
        self.trunk = _trunk(width)
        self.cells = nn.Conv2d(8 * width, _CELL, 1) if detects else None
        self.top = nn.Sequential(Block(8 * width, 8 * width, 3, 3), nn.AdaptiveAvgPool2d(1))
        self.flatten = nn.Flatten()

    def forward(self, images: Tensor) -> Tensor:
        maps = self.trunk(images)
        features: Tensor = self.flatten(self.top(maps))
        if self.cells is None:
            return features
        return torch.cat([features, self.flatten(self.cells(maps))], 1)


class Network(nn.Module):
    """Logits of N × slices × 3 × px × px, or without an LSTM of N × 3 × px × px."""

    def __init__(self, settings: Settings) -> None:
        super().__init__()
        self.features = 8 * settings.width
        self.encoder = Encoder(settings.width, settings.network == "detection-transfer")
        is_recurrent = settings.network != "cnn"
        self.lstm = nn.LSTM(*[self.features] * 2, batch_first=True) if is_recurrent else None
        self.classes = nn.Linear(self.features, len(CLASSES))

    def forward(self, images: Tensor) -> Tensor:
        slices = images.flatten(0, -4).contiguous(memory_format=torch.channels_last)
        encoded = self.encoder(slices).unflatten(0, (len(images), -1))
        return self.slice_logits(encoded).mean(1)

    def slice_logits(self, encoded: Tensor) -> Tensor:
        """N × slices × classes, in float32: it costs little, and a close call is decided here."""
        with torch.autocast(encoded.device.type, enabled=False):
            features = encoded[..., : self.features].float()
            logits: Tensor = self.classes(features if self.lstm is None else self.lstm(features)[0])
        return logits

    def boxes(self, encoded: Tensor) -> Tensor:
        cells = encoded[:, self.features :]
        side = round((cells.shape[1] / _CELL) ** 0.5)
        return boxes_of(cells.unflatten(1, (_CELL, side, side)))

    def start_from(self, detector: Detector) -> None:
        """Takes its layers and fixes them, so that it still finds the lesion afterwards."""
        self.encoder.trunk, self.encoder.cells = detector.trunk, detector.cells
        detector.requires_grad_(False)

    def train(self, mode: bool = True) -> Self:
        super().train(mode)
        if self.encoder.cells is not None:
            self.encoder.trunk.eval()  # or its batch norms would drift from the detector's
        return self


def boxes_of(cells: Tensor) -> Tensor:
    """The mean of the cells' own boxes, weighted by a softmax of their say."""
    cells, side = cells.float(), cells.shape[-1]
    centres = (torch.arange(side, device=cells.device) + 0.5) / side
    place = torch.stack(torch.meshgrid(centres, centres, indexing="xy"))
    own = torch.cat([place + cells[:, 1:3] / side, cells[:, 3:].sigmoid()], 1)
    return (own.flatten(2) * cells[:, :1].flatten(2).softmax(2)).sum(2)


def _trunk(width: int) -> nn.Sequential:
    blocks = [Block(PHASES - 1, width, 2, 7)]
    blocks += [Block(a * width, b * width, 3, 3) for a, b in itertools.pairwise((1, 2, 4, 8))]
    return nn.Sequential(*(layer for block in blocks for layer in (block, nn.MaxPool2d(2))))
