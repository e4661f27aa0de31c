"""Grad-CAM++ without a backward pass."""

from typing import Any

import torch
from torch import nn

from fastmargin.errors import WeightsError

# pytorch-grad-cam's. It is not negligible: without it the scaled map moves by up to 0.09.
_EPSILON = 1e-6


class GradCamPlusPlus(nn.Module):
    """The map of the top class at the last feature maps, after its ReLU and not yet scaled.

    Where the head is a mean and then a linear layer, the gradient of a logit is the same at every
    position of a feature map: that class's weight for the map, divided by the map's area.
    """

    def __init__(self, model: Any, name: str) -> None:
        super().__init__()
        classifier = model.get_classifier()
        if not isinstance(classifier, nn.Linear) or not _head_is_linear(model.eval(), classifier):
            raise WeightsError(
                f"{name} cannot be the importance network: its head must be a mean over the last "
                "feature maps and then one linear layer, as in DenseNet and ResNet"
            )
        self.model = model
        self.weight = nn.Parameter(classifier.weight.detach())
        self.bias = classifier.bias if classifier.bias is not None else 0.0

    def forward(self, images: torch.Tensor) -> torch.Tensor:
        maps: torch.Tensor = self.model.forward_features(images)
        area = maps.shape[2] * maps.shape[3]
        total = maps.sum((2, 3))
        # Not a matrix product, which the host program may have told torch to round.
        logits = (total.unsqueeze(1) * self.weight).sum(2) / area + self.bias
        slope = torch.index_select(self.weight, 0, logits.argmax(1)).clamp(min=0) / area
        share = area * slope**3 / (2 * slope**2 + total * slope**3 + _EPSILON)
        return (maps * share[:, :, None, None]).sum(1).relu()


def _head_is_linear(model: Any, classifier: nn.Linear) -> bool:
    maps = torch.arange(classifier.in_features * 4.0, dtype=torch.float32).cos().view(1, -1, 2, 2)
    try:
        with torch.no_grad():
            found = model.forward_head(maps)
            return torch.allclose(found, classifier(maps.mean((2, 3))), rtol=1e-3, atol=1e-4)
    except (RuntimeError, AssertionError):  # it expects maps of another shape
        return False
