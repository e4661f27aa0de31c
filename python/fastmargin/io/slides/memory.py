"""A slide that is already in memory."""

from collections.abc import Iterator, Sequence

from fastmargin.io.slides.base import Band, Slide, Threads
from fastmargin.ops.arrays import Array
from fastmargin.ops.images import ChannelOrder, image_size, is_bgr


class ArraySlide(Slide):
    def __init__(self, pixels: Array, channel_order: ChannelOrder = "rgb") -> None:
        self.height, self.width = image_size(pixels)
        self.channel_order = "bgr" if is_bgr(channel_order) else "rgb"
        self._pixels = pixels

    def bands(self, edges: Sequence[int], threads: Threads) -> Iterator[Band]:
        yield Band(0, self._pixels)
