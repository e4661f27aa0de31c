"""Everything that shapes a verdict besides the trees and the weights."""

from dataclasses import dataclass

from fastmargin.learning.settings import check_settings, setting

# Each way from patches to a slide's score, and the score above which it means malignant.
RULES = {"fusion": 0.15, "majority": 0.5, "mean": 0.5}
MAX_SCORE_THRESHOLD = 0.99


@dataclass(frozen=True)
class Settings:
    feature_network: str = setting("resnet50.tv_in1k", str, "timm network that describes patches")
    importance_network: str = setting(
        "densenet169.tv_in1k", str, "timm network behind the importance map"
    )
    patch_size: int = setting(400, int, "side of a patch, in px", 32, 4096)
    pixel_size_um: float | None = setting(
        None, float, "size of those px, in µm; by default the slides' own", 0.01, 100
    )
    white_level: int = setting(65535, int, "16-bit value that counts as white", 255, 65535)
    foreground_threshold: int = setting(5, int, "gray above which a pixel is tissue", 0, 254)
    min_foreground: float = setting(0.8, float, "share of tissue that makes a cell a patch", 0.01)
    min_overlap: float = setting(0.5, float, "share of a patch that an outline must cover", 0.01)
    patch_threshold: float = setting(
        0.5, float, "probability above which a patch is malignant", 0.01, 0.99
    )
    importance_threshold: float = setting(0.25, float, "least importance of a counted patch")
    rule: str = setting("fusion", str, "how patches make a slide's score", choices=tuple(RULES))
    score_threshold: float = setting(
        None,
        float,
        "q: score above which a slide is malignant; 0.15 for fusion, else 0.5",
        0,
        MAX_SCORE_THRESHOLD,
    )
    min_coverage: float = setting(0.5, float, "least share of tissue in patches, to be benign")
    focus_patches: int = setting(9, int, "size of a focus that rules out benign", 1, 1_000_000)

    def __post_init__(self) -> None:
        check_settings(self)
        if self.score_threshold is None:
            object.__setattr__(self, "score_threshold", RULES[self.rule])
