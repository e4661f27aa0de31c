"""What the pipeline asks of a device."""

import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from typing import Literal, TypeAlias

import numpy as np
from numpy.typing import NDArray

from fastmargin import ops
from fastmargin.duv.settings import Settings
from fastmargin.duv.timing import Stopwatch
from fastmargin.engines.engine import Engine
from fastmargin.engines.plan import Plan
from fastmargin.engines.reference import Reference
from fastmargin.errors import CancelledError
from fastmargin.io.slides.base import Band, Slide, Threads
from fastmargin.networks.backbones import Network
from fastmargin.ops.arrays import Array
from fastmargin.ops.images import ChannelOrder
from fastmargin.ops.scanning import Scan

Ids: TypeAlias = NDArray[np.int64]
# Takes a batch's ids and features. Batches may come in any order, from several threads at once.
Sink: TypeAlias = Callable[[Ids, Array], object]


@dataclass(frozen=True, eq=False)
class Job:
    """One slide's geometry, and where its features go."""

    grid: ops.Grid
    patch_size: int  # in this slide's pixels
    settings: Settings
    sink: Sink
    watch: Stopwatch
    sink_takes_tensors: bool = False  # so that a GPU's features stay on it
    # If given, a decoder whose pixels differ a little from the CPU's may be used, and sets it.
    loosely_decoded: threading.Event | None = None
    cancelled: threading.Event = field(default_factory=threading.Event)

    def stop_if_cancelled(self) -> None:
        if self.cancelled.is_set():
            raise CancelledError("cancelled, so there is no verdict")


@dataclass(frozen=True, eq=False)
class Window:
    """The pixels of a block of whole cells."""

    pixels: Array
    rows: slice
    cols: slice
    y: int
    x: int
    channel_order: ChannelOrder


# Waits for a window's scan. Gives the window, now on the device, and its cells' foreground counts.
PendingScan: TypeAlias = Callable[[], tuple[Window, NDArray[np.int64]]]


class Run(ABC):
    """One slide's passage through a backend. Calls queue work, and block only to bound memory."""

    lookahead = 0  # how many scans may be left pending while later windows arrive

    def __init__(self, job: Job, backend: "Backend", like: Array) -> None:
        self.job = job
        self.overview: Array | None = None  # what `explain` last saw; ready after `wait`
        self.totals = Scan.blank(
            job.grid.size,
            like,
            patch_size=job.patch_size,
            threshold=job.settings.foreground_threshold,
            overview_side=backend.importance.side if backend.importance else None,
            white_level=job.settings.white_level,
            # 3 px of a training slide, or more where the network would not see so fine.
            texture_step_px=3 * job.patch_size / min(job.settings.patch_size, 400),
        )

    def split(self, window: Window) -> Iterator[Window]:
        """The window in pieces that the device takes at once."""
        yield window

    @abstractmethod
    def scan(self, window: Window, sign: Literal[1, -1] = 1) -> PendingScan: ...

    @abstractmethod
    def embed(self, window: Window, boxes: NDArray[np.int64], ids: Ids, *, last: bool) -> None:
        """Send these patches' features to the sink. A `last` call holds none back."""

    @abstractmethod
    def explain(self) -> None:
        """Start the importance network. It uses the totals as they stand; the last call counts."""

    @abstractmethod
    def wait(self) -> NDArray[np.float32] | None:
        """Wait for all the work so far, and give the importance map if one was asked for."""

    @abstractmethod
    def close(self) -> None:
        """Drop what is queued. Afterwards nothing reads the pixels or calls the sink."""

    def gather(
        self, engine: Engine, window: Window, boxes: NDArray[np.int64], out: Array, threads: int
    ) -> None:
        ops.gather_patches(
            window.pixels,
            boxes,
            mean=engine.mean,
            std=engine.std,
            channel_order=window.channel_order,
            white_level=self.job.settings.white_level,
            out=out,
            threads=threads,
        )


class Backend(ABC):
    """Warm engines on one device."""

    plan: Plan
    threads: int
    decoders: Threads
    features: Engine
    importance: Engine | None = None

    def turn(self, job: Job) -> AbstractContextManager[object]:
        """A run holds this from its first patch to a `last` one."""
        return nullcontext()

    def bands(self, slide: Slide, job: Job) -> Iterator[Band]:
        """As `Slide.bands`, from whichever decoder suits the device."""
        return slide.bands(job.grid.y_edges.tolist(), self.decoders)

    def is_busy(self) -> bool:
        """Whether `turn` would have to wait."""
        return False

    @abstractmethod
    def start(self, job: Job, *, exact: bool = False) -> Run:
        """An `exact` run embeds in fp32, if the backend was opened for that. Its windows need no
        scan, and may lie on the host or the device.
        """

    @abstractmethod
    def close(self) -> None: ...


def reference_of(network: Network) -> Reference:
    return Reference(network.name, network.module, network.side, network.mean, network.std)
