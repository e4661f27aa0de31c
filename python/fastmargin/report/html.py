"""The frame of every report: one HTML file that loads nothing else."""

import base64
import functools
import hashlib
import io
from typing import Any

import jinja2
from PIL import Image

from fastmargin.report import wording

NEUTRAL = "#33415c"  # the header of a page that gives no verdict


def render(template: str, *, colour: str = NEUTRAL, script: str = "", **values: Any) -> bytes:
    """Fill a template that extends frame.html. Values are escaped; only `script` may run."""
    digest = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    page = _templates().get_template(template)
    text = page.render(
        colour=colour, script=script, script_sha256=digest, wording=wording, **values
    )
    return text.encode()


def data_url(picture: Image.Image, kind: str = "PNG", **options: Any) -> str:
    file = io.BytesIO()
    picture.save(file, kind, **options)
    return f"data:image/{kind.lower()};base64,{base64.b64encode(file.getvalue()).decode()}"


@functools.cache
def _templates() -> jinja2.Environment:
    return jinja2.Environment(
        loader=jinja2.PackageLoader(__package__),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
