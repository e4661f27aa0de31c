"""Everything that shapes a model besides its data. Defaults are the paper's, where it has one."""

from dataclasses import dataclass

from fastmargin.learning.settings import check_settings, setting

CLASSES = ("pure", "upgraded")
SIDES = ("right", "left")  # the patient's, in the order of an image's columns
PHASES = 4  # one before contrast, and three after
LEAST_FIRST_RISE = 0.15  # of the highest; with less, contrast had not come by the second phase


@dataclass(frozen=True)
class Design:
    title: str
    batch_size: int
    learning_rate: float


NETWORKS = {
    "detection-transfer": Design("D-T RRCNN", 32, 3e-6),
    "rrcnn": Design("RRCNN on regions", 32, 8e-7),
    "cnn": Design("CNN on regions", 128, 1e-5),
}


@dataclass(frozen=True)
class Preparation:
    """How a study becomes a network's input."""

    slices: int = setting(20, int, "slices in a sequence", 1, 128)
    region_px: int = setting(64, int, "side to which a lesion's region is resized", 32, 256)
    quarter_px: int = setting(128, int, "side to which a breast's quarter is resized", 32, 512)
    margin_mm: float = setting(5.0, float, "margin round the lesion", 1, 50)
    front_share: float = setting(0.65, float, "share of the rows that a quarter takes", 0.1)
    clip_percent: float = setting(1.0, float, "of the voxels, clipped at each end", 0, 25)

    def __post_init__(self) -> None:
        check_settings(self)


@dataclass(frozen=True)
class Settings:
    network: str = setting("rrcnn", str, "which of the three models", choices=tuple(NETWORKS))
    width: int = setting(64, int, "feature maps in the first block; the last has 8 times", 2, 128)
    threshold: float = setting(0.5, float, "score above which a lesion is upgraded", 0.01, 0.99)
    min_enhancement: float = setting(
        0.3, float, "least rise in a lesion's signal, as a share, for it to get a label", 0.01, 5
    )

    def __post_init__(self) -> None:
        check_settings(self)


@dataclass(frozen=True)
class Schedule:
    """How it is trained."""

    learning_rate: float | None = setting(
        None, float, "of Adam; by default 3e-6 (detection-transfer), 8e-7 (rrcnn) or 1e-5", 1e-9
    )
    batch_size: int | None = setting(None, int, "by default 32 sequences, or 128 slices", 2, 4096)
    epochs: int = setting(1000, int, "the most epochs", 1, 100_000)
    patience: int | None = setting(
        None, int, "epochs with no lower validation loss that end it; by default none", 1, 100_000
    )
    detector_epochs: int = setting(1000, int, "the most epochs of pretraining", 1, 100_000)
    detector_learning_rate: float = setting(1e-4, float, "of Adam, in pretraining", 1e-9)
    noise: float = setting(0.1, float, "deviation of the noise that augmentation adds", 0, 2)
    seed: int = setting(0, int, "of the splits, the new weights and the augmentation", 0, 2**32 - 1)

    def __post_init__(self) -> None:
        check_settings(self)
