"""The thread that feeds a live scan's canvas to the sweep, and how callers meet it."""

import contextlib
import copy
import logging
import math
import numbers
import threading
from collections.abc import Callable, Iterator
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from fastmargin.duv import pipeline
from fastmargin.duv.assessment import Assessment
from fastmargin.duv.backends import device_errors
from fastmargin.duv.backends.base import Backend, Run
from fastmargin.duv.backends.lender import Lender, inside_a_call, may_wait
from fastmargin.duv.backlog import Backlog
from fastmargin.duv.canvas import Canvas, Region
from fastmargin.duv.patches import find_foci
from fastmargin.duv.result import Result, Snapshot
from fastmargin.duv.sweep import Sweep
from fastmargin.errors import InputError, ScanTimeoutError

logger = logging.getLogger(__name__)

Callback: TypeAlias = Callable[[Snapshot], object]

_WINDOWS_PER_TURN = 4  # between turns, the callback runs and other slides get the GPU


class ScanThread:
    def __init__(
        self,
        canvas: Canvas,
        assessment: Assessment,
        lender: Lender,
        on_update: Callable[[], Callback | None],  # a weak reference
        max_backlog: int,
    ) -> None:
        self._canvas, self._assessment, self._job = canvas, assessment, assessment.job
        self._lender, self._on_update, self._max_backlog = lender, on_update, max_backlog

        self._changed = threading.Condition()  # guards all that follows
        self._backlog = Backlog(canvas, self._job.grid)
        self._revision: NDArray[np.int64] | None = None  # the sweep's, once it has begun
        self._finishing = False
        self._outcome: Result | BaseException | None = None

        self._thread = threading.Thread(target=self._run, name="fastmargin-scan", daemon=True)
        self._thread.start()
        try:
            with self._visit():
                self._wait(lambda: self._revision is not None, None)
        except BaseException:
            self.ask_to_stop()
            raise

    def paint(self, region: Region, tile: NDArray[Any] | None, timeout: float | None) -> None:
        def has_room() -> bool:  # the callback cannot wait for its own thread to make room
            return self._finishing or self._in_callback() or len(self._backlog) < self._max_backlog

        with self._visit(), device_errors():
            if not self._wait(has_room, timeout):
                raise ScanTimeoutError(
                    f"the backlog stayed full for {timeout} s; no tile was added"
                )
            if self._finishing:
                raise InputError("the scan takes no more tiles after finish")
            if tile is not None:
                self._canvas.accept(tile.dtype)
            self._backlog.paint(region, tile)
            if len(self._backlog):
                self._changed.notify_all()

    def snapshot(self) -> Snapshot:
        grid = self._job.grid
        with self._visit():
            self._raise_any_failure()
            assert self._revision is not None
            delivered = grid.areas[self._backlog.delivery.whole].sum() / math.prod(grid.size)
            pending, revision = len(self._backlog), self._revision.copy()
        with inside_a_call():
            patches = self._assessment.patches_so_far(revision)
        foci = find_foci(patches, grid.shape, self._canvas.pixel_size_um)
        return Snapshot(*grid.size, grid.shape, float(delivered), pending, foci, patches)

    def finish(self, timeout: float | None, *, missing_is_background: bool) -> Result:
        if self._in_callback():
            raise InputError("finish cannot be called from on_update, whose thread it waits for")
        _check_timeout(timeout)
        delivery = self._backlog.delivery
        with self._visit():
            self._raise_any_failure()
            if missing_is_background:
                delivery.whole[:] = True
            elif missing := np.count_nonzero(~delivery.whole):
                x, y = delivery.first_missing()
                raise InputError(
                    f"pixels never arrived in {missing} of the {delivery.whole.size} cells, such "
                    f"as the one at x {x}, y {y}; add them, or declare them background with "
                    "add_background or missing_is_background=True"
                )
            self._finishing = True
            self._changed.notify_all()
            if not self._wait(lambda: self._outcome is not None, timeout):
                raise ScanTimeoutError(f"no verdict within {timeout} s; the work goes on")
            assert isinstance(self._outcome, Result)
            return self._outcome

    def ask_to_stop(self) -> None:
        self._job.cancelled.set()
        if self._thread.is_alive():  # it is not in a forked child, where the lock may be held
            with self._changed:
                self._changed.notify_all()

    def cancel(self) -> None:
        self.ask_to_stop()
        if may_wait():
            self._thread.join()

    @contextlib.contextmanager
    def _visit(self) -> Iterator[None]:
        self._lender.require_same_process()
        with inside_a_call(), self._changed:
            yield

    def _in_callback(self) -> bool:
        return threading.current_thread() is self._thread

    def _wait(self, ready: Callable[[], bool], timeout: float | None) -> bool:
        _check_timeout(timeout)
        stopped = self._job.cancelled.is_set
        came = self._changed.wait_for(
            lambda: ready() or stopped() or self._outcome is not None,
            None if timeout is None else min(timeout, threading.TIMEOUT_MAX),
        )
        self._raise_any_failure()
        return came

    def _raise_any_failure(self) -> None:
        if isinstance(self._outcome, BaseException):
            raise copy.copy(self._outcome) from self._outcome.__cause__
        if self._outcome is None:
            self._job.stop_if_cancelled()

    def _run(self) -> None:
        outcome: Result | BaseException
        try:
            outcome = self._classify()
        except BaseException as error:
            logger.debug("a live scan ended without a verdict", exc_info=True)
            outcome = _without_frames(error)
        with self._changed:
            self._outcome = outcome
            self._changed.notify_all()

    def _classify(self) -> Result:
        with (
            self._lender.lend(self.ask_to_stop) as backend,
            device_errors(),
            contextlib.closing(backend.start(self._job)) as run,
        ):
            sweep = Sweep(run)
            with self._changed:
                self._revision = sweep.revision
                self._changed.notify_all()
            while self._await_cells():
                self._take_turn(backend, run, sweep)
                self._report()
                # A cell that is repainted meanwhile gets a new revision, so its answer is dropped.
                while self._is_idle() and self._assessment.recheck_ahead(sweep.revision, backend):
                    pass
            found = sweep.finish()
            pipeline.check_depth(self._canvas, found, self._job.settings.white_level)
            return self._assessment.result(found, backend)

    def _is_idle(self) -> bool:
        with self._changed:
            return not (self._finishing or len(self._backlog))

    def _await_cells(self) -> bool:
        """False once the scan is finishing and none is left."""
        with self._changed:
            self._wait(lambda: self._finishing or len(self._backlog) > 0, None)
            return len(self._backlog) > 0

    def _take_turn(self, backend: Backend, run: Run, sweep: Sweep) -> None:
        with backend.turn(self._job):
            for turn in range(1, _WINDOWS_PER_TURN + 1):
                with self._job.watch.stage("read"), self._changed:
                    outdated, window = self._backlog.take()
                    idle = not len(self._backlog)
                    self._changed.notify_all()
                for old in outdated:
                    sweep.take_back(old)
                # A GPU is handed over between turns, so its batch cannot wait for the next.
                hands_over = turn == _WINDOWS_PER_TURN and backend.plan.device.type != "cpu"
                sweep.add(window, pause=idle or hands_over)
                if idle:
                    run.wait()
                    return

    def _report(self) -> None:
        if on_update := self._on_update():
            snapshot = self.snapshot()
            try:
                on_update(snapshot)
            except Exception:  # a fault in a display must not cost the verdict
                logger.exception("on_update failed; the scan goes on")


def _check_timeout(timeout: object) -> None:
    if timeout is not None and not (isinstance(timeout, numbers.Real) and float(timeout) >= 0):
        raise InputError(f"timeout must be seconds, from 0, or None, not {timeout!r}")


def _without_frames(error: BaseException) -> BaseException:
    """A traceback would keep the engines and the canvas until the next garbage collection."""
    link: BaseException | None = error
    while link is not None:
        link.__traceback__ = None
        link = link.__cause__ or link.__context__
    return error
