"""Parts of an array of three axes."""

import itertools
from collections.abc import Iterator, Sequence
from typing import TypeAlias

Box: TypeAlias = tuple[slice, ...]  # three, each with its start and stop


def extent(box: Box) -> list[int]:
    return [part.stop - part.start for part in box]


def overlap(one: Box, other: Box) -> Box:
    pairs = zip(one, other, strict=True)
    return tuple(slice(max(a.start, b.start), min(a.stop, b.stop)) for a, b in pairs)


def within(part: Box, whole: Box) -> Box:
    """`part`, counted from the corner of `whole`."""
    pairs = zip(part, whole, strict=True)
    return tuple(slice(a.start - b.start, a.stop - b.start) for a, b in pairs)


def cells(steps: Sequence[int], box: Box) -> Iterator[Box]:
    """The cells of a grid from the origin that touch the box, whole and in C order."""
    return itertools.product(
        *(
            [slice(n, n + step) for n in range(part.start // step * step, part.stop, step)]
            for part, step in zip(box, steps, strict=True)
        )
    )


def all_of(shape: Sequence[int]) -> Box:
    return tuple(slice(0, size) for size in shape)
