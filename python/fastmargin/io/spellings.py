"""Class names as people write them."""

import re
import unicodedata
from collections.abc import Mapping


def folded(name: str) -> str:
    """A name without its case, its spaces, or the zeros of a whole number such as 007 or 1.0."""
    text = "".join(unicodedata.normalize("NFKC", name).casefold().split())
    return re.sub(r"^0*(\d+)([.,]0+)?$", r"\1", text)


class Spellings:
    """Each accepted name's class, whatever its case, spaces, hyphens and underscores."""

    def __init__(self, classes: Mapping[str, str]) -> None:
        self.classes = tuple(dict.fromkeys(classes.values()))
        self.listed = ", ".join(filter(None, classes if len(classes) <= 20 else self.classes))
        self._classes = {_key(name): label for name, label in classes.items()}

    def get(self, name: str) -> str | None:
        return self._classes.get(_key(name))


def _key(name: str) -> str:
    return re.sub(r"(?<=[a-z])[-_](?=[a-z])", "", folded(name))
