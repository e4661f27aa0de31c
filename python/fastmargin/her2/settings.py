"""Everything that shapes a model besides its data. Defaults are the paper's."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from fastmargin.errors import InputError
from fastmargin.learning.settings import check_settings, from_keywords, setting

SCORES = ("0", "1+", "2+", "3+")
LEARNING_RATES = {"adam": 1e-5, "adagrad": 1e-3}
BCI_PX, BCI_PIXEL_UM = 1024, 0.46

_XCEPTION, _INCEPTION_RESNET = "legacy_xception.tf_in1k", "inception_resnet_v2.tf_in1k"
_BASE = {"head": "flat", "augmentation": "none", "epochs": 50}
PROPOSED = "he-her2net"
# The rows of the paper's table of results, as their departures from the defaults.
VARIANTS: dict[str, dict[str, Any]] = {
    "nasnet-large": {**_BASE, "network": "nasnetalarge.tf_in1k", "input_px": 331},
    "efficientnet-b7": {**_BASE, "network": "tf_efficientnet_b7.aa_in1k", "input_px": 224},
    "resnet152": {**_BASE, "network": "resnet152.tv_in1k", "input_px": 331},
    "vgg19": {**_BASE, "network": "vgg19.tv_in1k"},
    "inception-v3": {**_BASE, "network": "inception_v3.tf_in1k"},
    "densenet201": {**_BASE, "network": "densenet201.tv_in1k"},
    "xception": _BASE,
    "inception-resnet-v2": {**_BASE, "network": _INCEPTION_RESNET},
    "he-her2net-adagrad": {"optimizer": "adagrad"},
    "he-inception-resnet-v2-relu": {"network": _INCEPTION_RESNET, "activation": "relu"},
    "he-her2net-relu": {"activation": "relu"},
    PROPOSED: {},
}


@dataclass(frozen=True)
class Settings:
    """What a model is and sees, in training and afterwards."""

    network: str = setting(_XCEPTION, str, "timm name of the convolutional network to fine-tune")
    head: str = setting(
        "dense",
        str,
        "a mean and four dense layers, or one layer on the flattened maps",
        choices=("dense", "flat"),
    )
    activation: str = setting("swish", str, "of the dense head", choices=("swish", "relu"))
    dropout: float = setting(0.3, float, "in the dense head", 0, 0.9)
    input_px: int = setting(299, int, "side to which tiles are resized", 32, 1024)
    tile_px: int = setting(BCI_PX, int, "side of a tile, in pixels of tile_pixel_um", 32, 8192)
    tile_pixel_um: float = setting(BCI_PIXEL_UM, float, "the unit of tile_px", 0.05, 10)
    min_tissue: float = setting(0.1, float, "least stained share of a tile, to be scored", 0.01)

    def __post_init__(self) -> None:
        check_settings(self)

    @property
    def tile_um(self) -> float:
        return self.tile_px * self.tile_pixel_um


@dataclass(frozen=True)
class Schedule:
    """How it is trained."""

    optimizer: str = setting("adam", str, "with Keras's constants", choices=tuple(LEARNING_RATES))
    learning_rate: float | None = setting(
        None, float, "by default 0.00001, or 0.001 for adagrad", 1e-8
    )
    epochs: int = setting(80, int, "the most epochs", 1, 100_000)
    patience: int = setting(3, int, "epochs with no lower validation loss that end it", 1, 100_000)
    # With 3 or more, even batches never leave batch norm a single tile.
    batch_size: int = setting(16, int, "the most tiles in a batch", 3, 4096)
    augmentation: str = setting(
        "paper", str, "shifts, a slight turn and a vertical flip", choices=("paper", "none")
    )
    seed: int = setting(0, int, "of the splits, the new weights and the augmentation", 0, 2**32 - 1)

    def __post_init__(self) -> None:
        check_settings(self)


@dataclass(frozen=True)
class Explaining:
    tiles: int = setting(3, int, "how many of the likeliest tiles to explain", 1, 64)
    region_threshold: float = setting(
        0.5, float, "where the last layer's map reaches this is the region", 0.01, 0.99
    )

    def __post_init__(self) -> None:
        check_settings(self)


def of_variant(name: str, options: Mapping[str, Any]) -> tuple[Settings, Schedule]:
    """The options override the variant."""
    if name not in VARIANTS:
        raise InputError(f"there is no variant {name!r}; the variants are {', '.join(VARIANTS)}")
    settings, schedule = from_keywords({**VARIANTS[name], **options}, Settings, Schedule)
    return settings, schedule
