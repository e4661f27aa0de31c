"""The .fmm container: a ZIP of named members, with a header that holds each one's SHA-256."""

import hashlib
import os
import zipfile
import zlib
from collections.abc import Mapping
from dataclasses import dataclass
from typing import BinaryIO, TypeVar

import msgspec

from fastmargin.errors import ModelError
from fastmargin.io.failures import quoted

FORMAT_VERSION = 1
MAX_BYTES = 10 * 2**30  # of all members, unpacked
MAX_JSON_BYTES = 256 * 2**20
_HEADER = "fastmargin.json"

T = TypeVar("T")


@dataclass(frozen=True)
class _Version:
    format_version: int


@dataclass(frozen=True)
class _Header(_Version):
    kind: str
    sha256: dict[str, str]


def encode(value: object) -> bytes:
    return msgspec.json.format(msgspec.json.encode(value))


def decode(data: bytes, type_: type[T]) -> T:
    return msgspec.json.decode(data, type=type_)


def write_members(file: BinaryIO, kind: str, members: Mapping[str, bytes]) -> None:
    hashes = {name: hashlib.sha256(data).hexdigest() for name, data in members.items()}
    header = encode(_Header(FORMAT_VERSION, kind, hashes))
    with zipfile.ZipFile(file, "w") as archive:
        for name, data in {_HEADER: header, **members}.items():
            # ZipInfo's date is fixed, so equal models are equal files. Weights do not compress.
            method = zipfile.ZIP_DEFLATED if name.endswith(".json") else zipfile.ZIP_STORED
            archive.writestr(zipfile.ZipInfo(name), data, method)


def read_members(path: str | os.PathLike[str], kind: str) -> dict[str, bytes]:
    try:
        with zipfile.ZipFile(path) as archive:
            _check_sizes(path, archive)
            header = _read_header(path, archive, kind)
            members = {name: archive.read(name) for name in header.sha256}
    except (FileNotFoundError, IsADirectoryError, PermissionError) as error:
        raise ModelError(f"{path}: cannot open the model: {error.strerror}") from error
    except (
        zipfile.BadZipFile,
        zlib.error,
        EOFError,
        KeyError,
        OSError,
        RuntimeError,
        ValueError,
    ) as error:
        raise ModelError(f"{path}: damaged, or not a fastmargin model ({quoted(error)})") from error
    for name, data in members.items():
        if hashlib.sha256(data).hexdigest() != header.sha256[name]:
            raise ModelError(f"{path}: damaged or edited: {name} does not match its checksum")
    return members


def _check_sizes(path: str | os.PathLike[str], archive: zipfile.ZipFile) -> None:
    entries = archive.infolist()
    total = sum(entry.file_size for entry in entries)
    text = sum(entry.file_size for entry in entries if entry.filename.endswith(".json"))
    if total > MAX_BYTES or text > MAX_JSON_BYTES:
        raise ModelError(
            f"{path}: too large: a model unpacks to at most {MAX_BYTES // 2**30} GiB, "
            f"{MAX_JSON_BYTES // 2**20} MiB of it JSON"
        )


def _read_header(path: str | os.PathLike[str], archive: zipfile.ZipFile, kind: str) -> _Header:
    data = archive.read(_HEADER)
    version = decode(data, _Version).format_version
    if version > FORMAT_VERSION:
        raise ModelError(
            f"{path}: written by a newer fastmargin (format {version}; this one reads up to "
            f"{FORMAT_VERSION}). Upgrade fastmargin"
        )
    header = decode(data, _Header)
    if header.kind != kind:
        raise ModelError(f"{path}: this is a model of kind {header.kind!r}, not {kind!r}")
    return header
