"""What a user may set, in detecting and in training."""

from dataclasses import dataclass

from fastmargin.errors import InputError
from fastmargin.learning.settings import check_settings, setting

PUBLISHED = "2D_versatile_he"
# Longer rays are cut. It bounds the rows over which one nucleus can suppress another.
MAX_RAY_PX = 256


@dataclass(frozen=True)
class Detection:
    probability: float | None = setting(
        None, float, "the probability that a nucleus must exceed; by default, the model's"
    )
    overlap: float | None = setting(
        None, float, "the most of the smaller of two nuclei that they share; by default the model's"
    )
    model_pixel_um: float | None = setting(
        None,
        float,
        "the pixel size to resample to; by default the model's, if it has one",
        0.05,
        10,
    )
    min_stained: float = setting(
        0.02, float, "least share of the detail in H&E's colours; 0 for another stain", 0, 1
    )
    tile_px: int = setting(1024, int, "the most that a tile covers, without its halo", 64, 4096)

    def __post_init__(self) -> None:
        check_settings(self)


@dataclass(frozen=True)
class Schedule:
    epochs: int = setting(100, int, "passes over the training images", 1, 100_000)
    batch_size: int = setting(4, int, "crops in a batch", 1, 1024)
    crop_px: int = setting(128, int, "the side of a crop, a multiple of 16", 32, 1024)
    learning_rate: float = setting(1e-3, float, "Adam's, at the start", 1e-7, 1)
    validation_share: float = setting(
        0.15, float, "of the patients, to choose the epoch and the threshold", 0.01, 0.5
    )
    test_share: float = setting(0.2, float, "of the patients, left out for testing; or 0", 0, 0.5)
    seed: int = setting(0, int, "of the split, the first weights and the crops", 0, 2**32 - 1)

    def __post_init__(self) -> None:
        check_settings(self)
        if self.crop_px % 16:
            raise InputError(f"crop_px must be a multiple of 16, not {self.crop_px}")
