"""What a network's layers gave on real patches. Every 8-bit engine takes its scales from this."""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class Range:
    """Of one layer's output, with an entry for each channel."""

    low: tuple[float, ...]  # empty where no value was negative
    high: tuple[float, ...]
    mean: tuple[float, ...]


@dataclass(frozen=True)
class Calibration:
    patches: int  # how many it saw
    ranges: dict[str, Range] = field(repr=False)  # by the layer's name in the fused graph
