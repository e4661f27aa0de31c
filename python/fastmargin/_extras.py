"""Libraries that only an extra installs."""

import contextlib
from collections.abc import Iterator

from fastmargin.errors import MissingExtraError


@contextlib.contextmanager
def needs_extra(extra: str, purpose: str) -> Iterator[None]:
    """Around the imports of an extra's libraries: says how to get what is missing."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise MissingExtraError(
            f"{purpose} needs the module {error.name}: pip install 'fastmargin[{extra}]'"
        ) from error
