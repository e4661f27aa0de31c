"""How a model's volumes were taken. A volume that was taken otherwise is refused."""

from dataclasses import dataclass

from fastmargin.errors import InputError
from fastmargin.oct.tissue.settings import Settings

MAX_SPACING_RATIO = 1.1


@dataclass(frozen=True)
class Scanner:
    voxel_um: tuple[float, float, float]
    calibrated: bool
    has_noise_floor: bool  # without one, decibels are as stored and not above the noise

    def require_like(self, expected: "Scanner", settings: Settings, whose: str) -> None:
        """`whose` names the expected volumes, in the plural."""
        # Resampling gives the right size, but not the right speckle or noise in the fits.
        pairs = zip(self.voxel_um, expected.voxel_um, strict=True)
        if any(max(pair) > MAX_SPACING_RATIO * min(pair) for pair in pairs):
            raise InputError(
                f"its voxels are {self.spacing}, but those of {whose} are {expected.spacing}. "
                f"More than {MAX_SPACING_RATIO - 1:.0%} apart, the textures differ: scan as they "
                "were scanned, or train on volumes like this one"
            )
        if self.has_noise_floor != expected.has_noise_floor:
            raise InputError(
                f"{whose} have a noise floor and this one shows none, so its decibels are on "
                "another scale; check its scale and axes, or give the floor (--noise-db)"
                if expected.has_noise_floor
                else f"{whose} show no noise floor and this one has one, so its decibels are on "
                "another scale; train with the floor given (--noise-db)"
            )
        if settings.inputs != "oct" and self.calibrated != expected.calibrated:
            raise InputError(
                f"{whose} are calibrated and this one is not, so its attenuation would be biased "
                "against theirs; give its calibration"
                if expected.calibrated
                else f"{whose} are not calibrated and this one is, so its attenuation would "
                "differ from theirs; leave its calibration out"
            )

    @property
    def spacing(self) -> str:
        return " × ".join(f"{step:.4g}" for step in self.voxel_um) + " µm"
