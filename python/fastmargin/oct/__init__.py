"""OCT attenuation imaging, and tissue classification."""

from typing import TYPE_CHECKING

from fastmargin._lazy import lazy_names

if TYPE_CHECKING:
    from fastmargin.oct import phantoms
    from fastmargin.oct.calibrating import calibrate
    from fastmargin.oct.calibration import Calibration
    from fastmargin.oct.enface import EnFace, en_face
    from fastmargin.oct.export import write_attenuation
    from fastmargin.oct.imaging import AttenuationFit, attenuation, find_surface, fit_attenuation
else:
    __getattr__, __dir__ = lazy_names(
        __name__,
        phantoms=None,
        Calibration="calibration",
        calibrate="calibrating",
        write_attenuation="export",
        EnFace="enface",
        en_face="enface",
        AttenuationFit="imaging",
        attenuation="imaging",
        find_surface="imaging",
        fit_attenuation="imaging",
    )

__all__ = [
    "AttenuationFit",
    "Calibration",
    "EnFace",
    "attenuation",
    "calibrate",
    "en_face",
    "find_surface",
    "fit_attenuation",
    "phantoms",
    "write_attenuation",
]
