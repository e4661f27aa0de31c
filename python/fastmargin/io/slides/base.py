"""What the pipelines need of a slide, wherever its pixels are."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass
from typing import Self, TypeAlias

from fastmargin.ops.arrays import Array
from fastmargin.ops.images import ChannelOrder


@dataclass(frozen=True, eq=False)
class Band:
    """Whole rows of a slide from row `y` down: rows × width × 3, uint8 or uint16."""

    y: int
    pixels: Array


@dataclass(frozen=True)
class Workers:
    """Threads that a reader shares with its caller, so that together they keep to one count."""

    pool: Executor
    count: int


Threads: TypeAlias = int | Workers


@dataclass(frozen=True, eq=False)
class StoredJpeg:
    """A slide's file, for a decoder of the caller's own. The data has not been checked."""

    data: bytes
    turn: tuple[bool, int, int] | None  # to be upright: transpose, then the steps down and across


class Slide(ABC):
    """A colour image, upright as a viewer shows it."""

    height: int
    width: int
    pixel_size_um: float | None = None
    channel_order: ChannelOrder = "rgb"
    source: str | None = None  # the file's path, as the caller gave it
    source_version: tuple[int, int] | None = None  # its size in bytes and modification time in ns
    has_unwritten_space: bool = False  # parts of the file read as black, and may not be
    channels: tuple[int | None, ...] | None = None  # those of the file shown as red, green, blue

    @abstractmethod
    def bands(self, edges: Sequence[int], threads: Threads) -> Iterator[Band]:
        """The whole slide from top to bottom, decoded on these threads, or on so many new.

        `edges` rises from 0 to the height, and each band starts and ends on one of them. A band
        may span many. Its pixels may be strided or read-only, and are never changed once yielded.
        The iterator raises `InputError` rather than end early, and may be asked for again.
        """

    def stored_jpeg(self) -> StoredJpeg | None:
        """None unless it is one JPEG image, whose red, green and blue are shown as they are."""
        return None

    def close(self) -> None:  # noqa: B027 (a slide in memory holds nothing)
        """Release the file."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()
