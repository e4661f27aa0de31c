"""Grad-CAM at any layers, and Grad-CAM++ at the last without a backward pass."""

import contextlib
import functools
from collections.abc import Mapping
from typing import Any

import torch
from torch import nn

from fastmargin.errors import ComputeError, InputError, WeightsError

# pytorch-grad-cam's. It is not negligible: without it the scaled map moves by up to 0.09.
_EPSILON = 1e-6
_SCALING_EPSILON = 1e-7  # also pytorch-grad-cam's


def grad_cam(
    network: nn.Module, images: torch.Tensor, layers: Mapping[str, nn.Module], target: int
) -> dict[str, torch.Tensor]:
    """For each layer's output, N maps of the images' size from 0 to 1, in one backward pass.

    The network, in evaluation mode, gives logits, and `target` is the class to explain. A map is
    all 0 where no place counts more for that class than another.
    """
    outputs: dict[str, list[Any]] = {name: [] for name in layers}

    def keep(name: str, layer: nn.Module, inputs: object, output: object) -> object:
        outputs[name].append(output)
        # The next layer may work in place.
        return output.clone() if isinstance(output, torch.Tensor) else output

    with contextlib.ExitStack() as stack, torch.inference_mode(False), torch.enable_grad():
        for name, layer in layers.items():
            stack.enter_context(layer.register_forward_hook(functools.partial(keep, name)))
        logits = network(images.clone().requires_grad_())
        maps = [_feature_maps(name, found) for name, found in outputs.items()]
        slopes = torch.autograd.grad(logits[:, target].sum(), maps)

    found = {}
    for name, each, slope in zip(layers, maps, slopes, strict=True):
        coarse = _scaled(_weighted_sum(each.detach(), slope.mean((2, 3))))[:, None]
        if not coarse.isfinite().all():
            raise ComputeError(f"the Grad-CAM map at {name} is not finite")
        fine = nn.functional.interpolate(coarse, images.shape[2:], mode="bilinear")
        found[name] = _scaled(fine[:, 0])
    return found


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
        return _weighted_sum(maps, share)


def _weighted_sum(maps: torch.Tensor, weights: torch.Tensor) -> torch.Tensor:
    return (maps * weights[:, :, None, None]).sum(1).relu()


def _scaled(maps: torch.Tensor) -> torch.Tensor:
    raised = maps - maps.amin((1, 2), keepdim=True)
    return raised / (_SCALING_EPSILON + raised.amax((1, 2), keepdim=True))


def _feature_maps(name: str, outputs: list[Any]) -> torch.Tensor:
    if len(outputs) != 1:
        raise InputError(f"the layer {name} runs {len(outputs)} times; name one that runs once")
    maps = outputs[0]
    if not isinstance(maps, torch.Tensor) or maps.ndim != 4:
        raise InputError(f"the layer {name} gives no feature maps; name a convolutional one")
    return maps


def _head_is_linear(model: Any, classifier: nn.Linear) -> bool:
    maps = torch.arange(classifier.in_features * 4.0, dtype=torch.float32).cos().view(1, -1, 2, 2)
    try:
        with torch.no_grad():
            found = model.forward_head(maps)
            return torch.allclose(found, classifier(maps.mean((2, 3))), rtol=1e-3, atol=1e-4)
    except (RuntimeError, AssertionError):  # it expects maps of another shape
        return False
