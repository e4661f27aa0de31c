"""An option for each field of a dataclass that `learning.settings` describes."""

import argparse
import dataclasses
from collections.abc import Collection
from typing import Any


def add_settings(
    parser: argparse.ArgumentParser, title: str, kind: Any, but: Collection[str] = ()
) -> None:
    group = parser.add_argument_group(title)
    for field in dataclasses.fields(kind):
        if field.name not in but:
            value_kind, meaning, choices = (field.metadata[k] for k in ("kind", "help", "choices"))
            group.add_argument(
                "--" + field.name.replace("_", "-"),
                type=value_kind,
                default=argparse.SUPPRESS,  # so that the library sees what was not given
                choices=choices,
                metavar=None if choices else "NAME" if value_kind is str else "N",
                help=meaning if field.default is None else f"{meaning} (default: {field.default})",
            )


def given_settings(arguments: argparse.Namespace, *kinds: Any) -> dict[str, Any]:
    names = [field.name for kind in kinds for field in dataclasses.fields(kind)]
    return {name: getattr(arguments, name) for name in names if name in arguments}
