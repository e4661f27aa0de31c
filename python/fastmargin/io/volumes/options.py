"""What the user says of a volume, joined with what its file says. Nothing is guessed."""

from collections.abc import Sequence
from dataclasses import dataclass

from fastmargin.errors import InputError
from fastmargin.io.volumes.base import Scale, Spacing
from fastmargin.io.volumes.stored import Stored, sizes

SMALLEST_UM = 0.05
LARGEST_UM = 500.0


@dataclass(frozen=True)
class Options:
    voxel_um: Spacing | None
    scale: Scale | None
    axes: str | None
    dataset: str | None
    threads: int


def checked_voxel_um(voxel_um: Sequence[float]) -> Spacing:
    try:
        y, x, z = () if isinstance(voxel_um, str) else map(float, voxel_um)
        if _are_plausible((y, x, z)):
            return y, x, z
    except (TypeError, ValueError):
        pass
    raise InputError(
        f"voxel_um must be three sizes, for y, x and depth in air, each from {SMALLEST_UM:g} to "
        f"{LARGEST_UM:g} micrometres, not {voxel_um!r}"
    )


def checked_scale(scale: str) -> Scale:
    match str(scale).casefold():
        case "db":
            return "db"
        case "linear":
            return "linear"
    raise InputError(f"scale must be 'db' or 'linear', not {scale!r}")


def checked_axes(axes: str) -> str:
    if sorted(letters := str(axes).casefold()) not in (list("xyz"), list("xz")):
        raise InputError(f"axes must be x, y and z in some order, such as 'yzx', not {axes!r}")
    return letters


def _are_plausible(spacing_um: Sequence[float]) -> bool:
    return all(SMALLEST_UM <= size <= LARGEST_UM for size in spacing_um)


def settled(stored: Stored, options: Options) -> tuple[str, Spacing, Scale]:
    """The stored axes from the slowest, the voxel's size and the scale; or all that is lacking."""
    axes = _given_axes(stored, options.axes) or stored.axes
    scale = options.scale or stored.scale
    if stored.axes not in (None, axes):
        raise InputError(f"the file states the axes {stored.axes}, not {options.axes}")
    if stored.scale not in (None, scale):
        raise InputError(f"the file states the scale {stored.scale}, not {scale}")
    spacing = stored.spacing_um
    # Writers that know no spacing put 1, in whatever unit. One that states the axes means it.
    is_default = spacing is not None and set(spacing) == {1} and not stored.axes
    if is_default or not _are_plausible(spacing or ()):
        spacing = None
    if axes and scale and options.voxel_um:
        return axes, options.voxel_um, scale
    if axes and scale and spacing is not None:
        y, x, z = (float(spacing[axes.index(axis)]) for axis in "yxz")
        return axes, (y, x, z), scale
    questions = {
        f"the order of its {sizes(_listed_shape(stored))} axes: pass axes= or --axes, such as "
        "yzx, where z is depth and x runs along a B-scan": axes,
        "whether its intensity is in dB or linear: pass scale= or --scale": scale,
        "its voxels' size: pass voxel_um= or --voxel-um, as y, x and depth in air": (
            options.voxel_um or spacing is not None
        ),
    }
    lacking = (question for question, answer in questions.items() if not answer)
    raise InputError(f"the volume does not state {'; nor '.join(lacking)}")


def _listed_shape(stored: Stored) -> tuple[int, ...]:
    return stored.shape[::-1] if stored.is_fortran else stored.shape


def _given_axes(stored: Stored, axes: str | None) -> str | None:
    if axes is None:
        return None
    if len(axes) == 2 and stored.shape[0] > 1:
        raise InputError(
            f"axes {axes!r} are those of one B-scan, not {sizes(_listed_shape(stored))}"
        )
    return (axes[::-1] if stored.is_fortran else axes).rjust(3, "y")
