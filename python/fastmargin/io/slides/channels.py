"""From a file's channels to red, green and blue."""

from collections.abc import Sequence
from typing import TypeAlias

import numpy as np

from fastmargin.errors import InputError
from fastmargin.io.slides.raster import RGB, Picks, Pixels

ChannelChoice: TypeAlias = Sequence[str | int | None]

_MOST_LISTED = 64


def choose_channels(names: Sequence[str], choice: ChannelChoice | None) -> Picks:
    """The stored channels to show as red, green and blue."""
    if choice is None:
        if not _is_rgb(names):
            example = {1: "0,0,0", 2: "0,1,none"}.get(len(names), "0,1,2")
            raise InputError(
                f"the colours are ambiguous: {_listing(names)}; choose red, green and blue by "
                f"name or index with channels= or --channels, such as --channels {example}"
            )
        choice = RGB
    if isinstance(choice, str) or not isinstance(choice, Sequence) or len(choice) != 3:
        raise InputError(
            f"channels must be three names or indices, for red, green and blue, not {choice!r}"
        )
    picks = tuple(_find(names, wanted) for wanted in choice)
    if picks == (None, None, None):
        raise InputError("channels leaves all three colours empty")
    return picks


def choose_channel(names: Sequence[str], choice: str | int | None) -> Picks:
    """The one stored channel to measure; all three of an RGB file, which may hold grey."""
    if (pick := _find(names, choice)) is not None:
        return (pick,)
    if _is_rgb(names):
        return choose_channels(names, None)
    picks = tuple(index for index, name in enumerate(names) if name != "alpha")
    if len(picks) != 1:
        raise InputError(
            f"{_listing(names)}; choose one by name or index with channels= or --channels"
        )
    return picks


def _is_rgb(names: Sequence[str]) -> bool:
    return sorted(name.casefold() for name in names if name != "alpha") == sorted(RGB)


def _find(names: Sequence[str], wanted: str | int | None) -> int | None:
    key = str(wanted).strip().casefold()
    if key == "none":
        return None
    # Channels are often named for a wavelength, so digits past the last index are a name.
    if key.isdecimal() and int(key) < len(names):
        return int(key)
    matches = [index for index, name in enumerate(names) if name.strip().casefold() == key]
    if len(matches) != 1 or not key:
        problem = "more than one channel" if matches and key else "no channel"
        raise InputError(f"there is {problem} {wanted!r}: {_listing(names)}")
    return matches[0]


def _listing(names: Sequence[str]) -> str:
    shown = [f"{index} ({name or 'unnamed'})" for index, name in enumerate(names[:_MOST_LISTED])]
    rest = f" and {len(names) - len(shown)} more" if len(names) > len(shown) else ""
    return f"the file has {'channels' if len(names) > 1 else 'channel'} {', '.join(shown)}{rest}"


def copy_channels(source: Pixels, target: Pixels, picks: Picks, first_channel: int = 0) -> None:
    """Fill in those of `picks` that are in `source`, which starts at `first_channel`."""
    held = range(first_channel, first_channel + source.shape[2])
    if picks == tuple(held):
        target[...] = source
        return
    for slot, pick in enumerate(picks):
        if pick is not None and pick in held:
            target[..., slot] = source[..., pick - first_channel]


def picked(stored: Pixels, picks: Picks) -> Pixels:
    """Of pixels that have all the stored channels. It may be `stored` itself."""
    if picks == tuple(range(stored.shape[2])):
        return stored
    pixels = np.zeros((*stored.shape[:2], len(picks)), stored.dtype)
    copy_channels(stored, pixels, picks)
    return pixels


def over_black(rgba: Pixels) -> Pixels:
    """The colours as they look on a black background. Opacity is the last channel."""
    opaque = np.iinfo(rgba.dtype).max
    if rgba[..., -1].min() == opaque:
        return rgba[..., :-1]
    rgb = np.empty(rgba[..., :-1].shape, rgba.dtype)
    for source, target in zip(rgba, rgb, strict=True):  # by rows, to keep the products small
        target[...] = (source[:, :-1] * source[:, -1:].astype(np.uint32) + opaque // 2) // opaque
    return rgb
