"""The worker's requests, and how a line becomes one. docs/embedding.md is the specification."""

import codecs
import re
from collections.abc import Iterator
from typing import Annotated, BinaryIO, Literal, TypeAlias

import msgspec

from fastmargin.service.failures import RefusedError

VERSION = 1
MAX_LINE_BYTES = 65536  # with the line's end

Id: TypeAlias = int | str
Count: TypeAlias = Annotated[int, msgspec.Meta(ge=0, lt=2**53)]
Side: TypeAlias = Annotated[int, msgspec.Meta(ge=1, le=2**24)]
FilePath: TypeAlias = Annotated[str, msgspec.Meta(pattern=r"^[^\x00]+$")]

_ID = re.compile(rb'"id"\s*:\s*(-?\d+|"(?:[^"\\]|\\.)*")\s*[,}]')
_UNREADABLE = (msgspec.DecodeError, UnicodeDecodeError, RecursionError)


class _Strict(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """A misspelt option must not pass for its default."""


class Pixels(_Strict, frozen=True):
    path: FilePath
    height: Side
    width: Side
    offset: Count = 0  # bytes
    row_stride: Count | None = None  # bytes
    dtype: Literal["uint8", "uint16"] = "uint8"
    channel_order: Literal["rgb", "bgr"] = "rgb"


class Report(_Strict, frozen=True):
    directory: FilePath
    name: str | None = None


class _Request(_Strict, frozen=True, tag_field="op", tag=str.lower):
    version: int
    id: Id


class Classify(_Request, frozen=True):
    path: FilePath | None = None
    pixels: Pixels | None = None
    channels: list[int | str | None] | None = None
    pixel_size_um: float | None = None
    report: Report | None = None


class Start(_Request, frozen=True):
    height: Side
    width: Side
    pixel_size_um: float | None = None


class Tile(_Request, frozen=True):
    scan: int
    x: int
    y: int
    pixels: Pixels


class Background(_Request, frozen=True):
    scan: int
    x: int
    y: int
    width: Side
    height: Side


class Snapshot(_Request, frozen=True):
    scan: int


class Finish(_Request, frozen=True):
    scan: int
    timeout_s: Annotated[float, msgspec.Meta(ge=0, le=1e6)] | None = None
    missing_is_background: bool = False
    report: Report | None = None


class Cancel(_Request, frozen=True):
    scan: int


Request: TypeAlias = Classify | Start | Tile | Background | Snapshot | Finish | Cancel


class _Versioned(msgspec.Struct):
    version: int


class _Identified(msgspec.Struct):
    id: Id


_requests: msgspec.json.Decoder[Request] = msgspec.json.Decoder(Request)


def read_lines(stream: BinaryIO) -> Iterator[bytes]:
    """The lines that are not blank. Of one that is too long, just enough to show that it is."""
    while line := stream.readline(MAX_LINE_BYTES + 1):
        rest = line
        while rest and not rest.endswith(b"\n"):
            rest = stream.readline(MAX_LINE_BYTES)
        if len(line) > MAX_LINE_BYTES or line.strip():
            yield line


def parse(line: bytes) -> Request:
    if len(line) > MAX_LINE_BYTES:
        raise RefusedError("too_long", f"a line may have at most {MAX_LINE_BYTES} bytes")
    line = line.removeprefix(codecs.BOM_UTF8)  # .NET's writers start with one
    try:
        if (version := msgspec.json.decode(line, type=_Versioned).version) != VERSION:
            raise RefusedError("unsupported_version", f"the version is {VERSION}, not {version}")
        return _requests.decode(line)
    except _UNREADABLE as error:
        raise RefusedError("bad_request", str(error)) from None


def salvage_id(line: bytes) -> Id | None:
    """The id in a line that is no request, and perhaps not even JSON."""
    for text in (line, *(b'{"id":%b}' % found for found in _ID.findall(line)[:1])):
        try:
            return msgspec.json.decode(text, type=_Identified).id
        except _UNREADABLE:
            continue
    return None
