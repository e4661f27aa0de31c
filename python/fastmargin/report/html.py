"""The frame of every report: one HTML file that loads nothing else."""

import base64
import functools
import hashlib
from collections.abc import Mapping
from typing import Any

import jinja2
from PIL import Image

from fastmargin.report import pictures, wording


def render(
    template: str,
    statement: wording.Statement,
    facts: Mapping[str, Mapping[str, object]],
    *,
    script: str = "",
    **values: Any,
) -> bytes:
    """Fill a template that extends frame.html. Values are escaped; only `script` may run.

    `facts` are the tables at the foot of the page, by title.
    """
    digest = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    values |= {"statement": statement, "facts": facts, "script": script, "script_sha256": digest}
    return _templates().get_template(template).render(values).encode()


def data_url(picture: Image.Image, *, quality: int | None = None, **options: int) -> str:
    """A JPEG of this quality, or else a PNG."""
    kind = "jpeg" if quality else "png"
    data = pictures.jpeg(picture, quality, **options) if quality else pictures.png(picture)
    return f"data:image/{kind};base64,{base64.b64encode(data).decode()}"


@functools.cache
def _templates() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
        finalize=_shown,
    )
    environment.globals["wording"] = wording
    return environment


def _shown(value: object) -> object:
    """Any text may be a file's name, with bytes that no page can hold. Markup stays as it is."""
    return wording.printable(value) if type(value) is str else value
