"""A slide that is classified while it is being scanned."""

import functools
import weakref
from collections.abc import Callable
from typing import Any, Self

from numpy.typing import NDArray

from fastmargin.duv.assessment import Assessment
from fastmargin.duv.backends.lender import Lender
from fastmargin.duv.canvas import Canvas
from fastmargin.duv.result import Result, Snapshot
from fastmargin.duv.scan_thread import ScanThread
from fastmargin.errors import InputError
from fastmargin.ops.arrays import Array, to_numpy, whole_number
from fastmargin.ops.images import image_size


class LiveScan:
    """Made by `Classifier.start_scan`. Every method may be called from any thread.

    Leaving its `with` block, or dropping it, cancels it if it has not finished.
    """

    def __init__(
        self,
        canvas: Canvas,
        assessment: Assessment,
        lender: Lender,
        on_update: Callable[[Snapshot], object] | None,
        max_backlog: int,
    ) -> None:
        if on_update is not None and not callable(on_update):
            raise InputError(f"on_update must be callable, not {type(on_update).__name__}")
        max_backlog = whole_number("max_backlog", max_backlog, least=1)
        self._canvas = canvas
        # The thread holds it weakly, since a callback's owner commonly holds this scan.
        self._on_update = None if on_update is None else functools.partial(on_update)
        callback = weakref.ref(self._on_update) if self._on_update else lambda: None
        self._thread = ScanThread(canvas, assessment, lender, callback, max_backlog)
        weakref.finalize(self, self._thread.ask_to_stop)

    @property
    def canvas(self) -> NDArray[Any]:
        """A read-only view of the pixels so far, in the tiles' channel order."""
        view = self._canvas.pixels.view()
        view.flags.writeable = False
        return view

    def add_tile(self, tile: Array, x: int, y: int, *, timeout: float | None = None) -> None:
        """Paint a tile with its top left pixel at (x, y), over whatever is there.

        The pixels have been copied when this returns. It blocks only while the backlog is full,
        for at most `timeout` seconds. A tile that is refused changes nothing.
        """
        height, width = image_size(tile)
        self._thread.paint(self._canvas.region(x, y, width, height), to_numpy(tile), timeout)

    def add_background(self, x: int, y: int, width: int, height: int) -> None:
        """As `add_tile` with a black tile, for an area that the scanner skips."""
        self._thread.paint(self._canvas.region(x, y, width, height), None, None)

    def snapshot(self) -> Snapshot:
        """The patches and foci so far. It does not wait."""
        return self._thread.snapshot()

    def finish(
        self, timeout: float | None = None, *, missing_is_background: bool = False
    ) -> Result:
        """Take no more tiles, and give what `classify` gives on the canvas.

        Area that never arrived is an `InputError`, after which it may still be added. After a
        `ScanTimeoutError` the work goes on, and `finish` may be called again.
        """
        return self._thread.finish(timeout, missing_is_background=missing_is_background)

    def cancel(self) -> None:
        """Stop, and wait for the batches that are running. Other calls raise `CancelledError`."""
        self._thread.cancel()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.cancel()
