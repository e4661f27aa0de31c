"""Results as the dicts and lists of JSON."""

import dataclasses
import math
from typing import Any

import numpy as np

SCHEMA_VERSION = 1


def plain(value: Any) -> Any:
    """Of dataclasses, containers and arrays. NaN becomes None."""
    if isinstance(value, float):
        return None if math.isnan(value) else float(value)
    if isinstance(value, tuple | list):
        return [plain(item) for item in value]
    if isinstance(value, dict):
        return {key: plain(item) for key, item in value.items()}
    if isinstance(value, np.ndarray | np.generic):
        is_float = value.dtype.kind == "f"
        return (np.where(np.isnan(value), np.array(None), value) if is_float else value).tolist()
    if dataclasses.is_dataclass(value):
        return {f.name: plain(getattr(value, f.name)) for f in dataclasses.fields(value)}
    return value


def document(result: Any, /, *names: str, **more: object) -> dict[str, Any]:
    """Any result's `to_dict`: the attributes named, or else every field, and `more`."""
    names = names or tuple(field.name for field in dataclasses.fields(result))
    own = {name: getattr(result, name) for name in names}
    return {"schema_version": SCHEMA_VERSION, **plain(own | more)}
