"""Fields of a frozen dataclass that know their range and meaning, for checks and for options."""

import dataclasses
import numbers
from collections.abc import Mapping, Sequence
from typing import Any

from fastmargin.errors import InputError


def setting(
    default: Any,
    kind: type,
    meaning: str,
    low: float = 0,
    high: float = 1,
    choices: Sequence[str] | None = None,
) -> Any:
    """A number from `low` to `high`, or a name. None is allowed only where it is the default."""
    metadata = {"kind": kind, "help": meaning, "range": (low, high), "choices": choices}
    return dataclasses.field(default=default, metadata=metadata)


def check_settings(settings: Any) -> None:
    """For `__post_init__`. Values are stored as plain Python, since NumPy's are not JSON."""
    for field in dataclasses.fields(settings):
        value = getattr(settings, field.name)
        if value is not None or field.default is not None:
            object.__setattr__(settings, field.name, _checked(field, value))


def from_keywords(given: Mapping[str, Any], *kinds: Any) -> list[Any]:
    """One of each kind of settings, from the keywords that are its own."""
    names = [[field.name for field in dataclasses.fields(kind)] for kind in kinds]
    known = [name for own in names for name in own]
    if unknown := sorted(given.keys() - known):
        raise InputError(f"there is no setting {unknown[0]!r}; the settings are {', '.join(known)}")
    return [
        kind(**{name: given[name] for name in own if name in given})
        for kind, own in zip(kinds, names, strict=True)
    ]


def _checked(field: dataclasses.Field[Any], value: Any) -> Any:
    kind, (low, high), choices = (field.metadata[key] for key in ("kind", "range", "choices"))
    if kind is str:
        if not isinstance(value, str) or (choices and value not in choices):
            wanted = f"one of {', '.join(choices)}" if choices else "a name"
            raise InputError(f"{field.name} must be {wanted}, not {value!r}")
        return value
    is_number = isinstance(value, numbers.Integral if kind is int else numbers.Real)
    if isinstance(value, bool) or not is_number or not low <= value <= high:
        noun = "a whole number" if kind is int else "a number"
        raise InputError(f"{field.name} must be {noun} from {low} to {high}, not {value!r}")
    return kind(value)
