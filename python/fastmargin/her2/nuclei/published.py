"""The published H&E model, fetched once and then kept."""

import hashlib
import http.client
import urllib.request
from pathlib import Path

from fastmargin.errors import WeightsError
from fastmargin.her2.nuclei.settings import PUBLISHED
from fastmargin.io.atomic import atomic_write, make_folder
from fastmargin.io.cache import cache_home

# As the stardist package registers them.
URL = f"https://github.com/stardist/stardist-models/releases/download/v0.1/python_{PUBLISHED}.zip"
SHA256 = "f1696ef0631bd7e1c0e5c0d3017e2b4c6a95e284c6aab9c22fc2f08317817b28"
_MAX_BYTES = 2**27
_TIMEOUT_S = 30


def published_zip() -> Path:
    """In the cache. The server is asked only if it is not there, or is damaged."""
    path = cache_home() / "stardist" / f"{PUBLISHED}.zip"
    if not (path.is_file() and _is_published(path.read_bytes())):
        make_folder(path.parent)
        with atomic_write(path) as file:
            file.write(_download())
    return path


def _download() -> bytes:
    try:
        with urllib.request.urlopen(URL, timeout=_TIMEOUT_S) as response:
            data: bytes = response.read(_MAX_BYTES)
    except (OSError, http.client.HTTPException) as error:
        raise _failure(str(error)) from error
    if not _is_published(data):
        raise _failure("what came does not match the published checksum")
    return data


def _is_published(data: bytes) -> bool:
    return hashlib.sha256(data).hexdigest() == SHA256


def _failure(cause: str) -> WeightsError:
    return WeightsError(
        f"cannot download {PUBLISHED} ({cause}). Check the connection, or fetch {URL} elsewhere "
        "and give that file as the model, or train one with `fastmargin her2 nuclei train`"
    )
