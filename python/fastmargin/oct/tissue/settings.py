"""The classes, and everything that shapes a model besides its data. Defaults are the paper's."""

from dataclasses import dataclass

from fastmargin.errors import InputError
from fastmargin.learning.settings import check_settings, setting

CLASSES = ("adipose", "benign_dense", "malignant")
# The channels of a sub-image, OCT and then attenuation, that each network sees.
CHANNELS = {"oct": slice(0, 1), "attenuation": slice(1, 2), "both": slice(0, 2)}
COMPARED = ("oct", "both")
LEARNING_RATES = {"mcc": 3e-4, "cross-entropy": 3e-2}
_METHODS = ("adaptive", "fixed", "depth-resolved")


@dataclass(frozen=True)
class Settings:
    """What a model sees, in training and afterwards."""

    inputs: str = setting("both", str, "the images that the network sees", choices=tuple(CHANNELS))
    network: str = setting("resnet18.tv_in1k", str, "timm name of the ResNet to fine-tune")
    input_px: int = setting(224, int, "side to which sub-images are resized", 32, 512)
    sub_image_mm: float = setting(2.0, float, "side of a sub-image", 0.25, 10)
    depth_um: float = setting(200.0, float, "depth below the surface, in tissue", 50, 2000)
    thickness_um: float = setting(40.0, float, "thickness of the en face slice", 1, 100)
    method: str = setting("adaptive", str, "how attenuation is found", choices=_METHODS)
    refractive_index: float = setting(1.38, float, "of the tissue", 1, 2)
    min_valid_fits: float = setting(
        0.5, float, "least share of a sub-image's tissue with a valid fit, to be classified", 0.01
    )

    def __post_init__(self) -> None:
        check_settings(self)


@dataclass(frozen=True)
class Schedule:
    """How it is trained."""

    loss: str = setting("mcc", str, "what training minimises", choices=tuple(LEARNING_RATES))
    learning_rate: float | None = setting(
        None, float, "at the start; by default 0.0003, or 0.03 for cross-entropy", 1e-8
    )
    epochs: int = setting(1000, int, "the most epochs", 1, 100_000)
    patience: int = setting(
        100, int, "epochs with no lower validation loss that end it", 1, 100_000
    )
    batch_size: int = setting(64, int, "the most sub-images in a batch", 8, 4096)
    depth_step_um: float = setting(
        20.0, float, "augment with the slices this far above and below", 0, 100
    )
    seed: int = setting(0, int, "of the splits, the new weights and the augmentation", 0, 2**32 - 1)

    def __post_init__(self) -> None:
        check_settings(self)


def training_depths_um(settings: Settings, schedule: Schedule) -> tuple[float, ...]:
    """That of prediction comes first."""
    depth, step = settings.depth_um, schedule.depth_step_um
    if depth - step < settings.thickness_um / 2:
        raise InputError(f"a depth_step_um of {step:g} takes the slice above the surface")
    return (depth, depth - step, depth + step) if step else (depth,)
