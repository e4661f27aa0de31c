"""Every mistake in a user's input at once, so that one round of corrections is enough."""

import contextlib
from collections.abc import Iterator
from typing import Self

from fastmargin.errors import InputError

MOST_LISTED = 20


class Problems:
    """A block that ends in one `InputError` for all those that were noted inside it."""

    def __init__(self) -> None:
        self._errors: list[InputError] = []

    def add(self, error: InputError) -> None:
        self._errors.append(error)

    @contextlib.contextmanager
    def noted(self) -> Iterator[None]:
        try:
            yield
        except InputError as error:
            self.add(error)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type[BaseException] | None, *details: object) -> None:
        if kind is not None or not self._errors:
            return
        if (count := len(self._errors)) == 1:
            raise self._errors[0]
        lines = [f"{count} problems:", *map(str, self._errors[:MOST_LISTED])]
        if count > MOST_LISTED:
            lines.append(f"and {count - MOST_LISTED} more")
        raise InputError("\n  ".join(lines))
