"""A function over many items on a Dask cluster, with one warm object in each worker process.

Each item is sent to a worker by name. So a worker is checked and warm before it gets any, also one
that joins later, and it is known which items a dead worker held.
"""

import contextlib
import functools
import logging
import operator
import os
import pickle
import pkgutil
import threading
import time
import weakref
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import CancelledError
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Generic, Protocol, TypeVar

import fastmargin
from fastmargin._extras import needs_extra
from fastmargin.errors import DeviceError, InputError

with needs_extra("cluster", "running on a cluster"):
    import distributed

logger = logging.getLogger(__name__)

MAX_DEATHS = 3  # of workers that held one item, or that were starting when none was ready
# Two slides of 10,000 patches, in eight orientations, take about this long on a single core.
MAX_ITEM_S = 3600
_IN_FLIGHT = 2  # items on a worker: one is read while the other is in the network
_CONNECT_S = 10
_FETCH_S = 600
_LOOK_S = 0.5
_FOLDERS_CHECKED = 100
_LOST = (CancelledError, distributed.KilledWorker)


class ClusterError(DeviceError):
    """The cluster cannot do the work. It is no one item's fault."""


class Closable(Protocol):
    def close(self) -> None: ...


Warm = TypeVar("Warm", bound=Closable)
Item = TypeVar("Item")
Output = TypeVar("Output")


def map_on_cluster(
    address: str,
    build: Callable[[int], Warm],
    function: Callable[[Warm, Item], Output],
    items: Iterable[Item],
    *,
    files: Iterable[str | os.PathLike[str]] = (),
    wait_s: float = 30,
) -> Generator[tuple[Item, Output | Exception], None, None]:
    """Each item exactly once, as it finishes, with `function(warm, item)` or its exception.

    An item whose worker dies runs again, so `function` must be safe to repeat. One that takes over
    `MAX_ITEM_S` fails, and its worker is given no more. All traffic goes through the scheduler.
    Closing the generator, or the end of this process, frees the workers.

    Args:
        address: The scheduler's, such as "tcp://10.0.0.5:8786".
        build: Makes a worker's warm object, given that worker's number of threads. It is pickled,
            and sent to each worker once: a module-level function, or a partial of one.
        function: Likewise, but sent with each item. Two calls may share the warm object at once.
        items: Taken only as workers have room.
        files: What the workers will read, by absolute path. One in each folder is checked.
        wait_s: How long to wait when there is no running worker, or for a new one to answer.

    Raises:
        ClusterError: The scheduler cannot be reached, or there is no worker, or one is unfit.
    """
    if not isinstance(address, str) or not address.strip():  # Dask would start a cluster of its own
        raise InputError(f"the scheduler must be an address like tcp://host:8786, not {address!r}")
    recipe = pickle.dumps(build), _sample(files)
    with contextlib.closing(_connect(address, min(wait_s, _CONNECT_S))) as client:
        yield from _Dispatcher(client, address, recipe, function, iter(items), wait_s).run()


def _connect(address: str, timeout_s: float) -> distributed.Client:
    try:
        return distributed.Client(
            address, timeout=timeout_s, set_as_default=False, direct_to_workers=False
        )
    except Exception as error:  # what answers there may speak any protocol
        raise ClusterError(f"cannot reach a Dask scheduler at {address}: {error}") from error


def _sample(files: Iterable[str | os.PathLike[str]]) -> dict[Path, int]:
    """The size of one file in each of the first folders."""
    found: dict[Path, tuple[Path, int]] = {}
    for path in map(Path, files):
        if path.parent not in found and len(found) < _FOLDERS_CHECKED:
            with contextlib.suppress(OSError):  # what is missing here too fails as an item
                found[path.parent] = path, path.stat().st_size
    return dict(found.values())


class _Resident:
    """Lives on a worker as Dask's data, so that it is freed with the client that put it there."""

    def __init__(self, build: bytes, sizes: dict[Path, int], threads: int) -> None:
        self._build, self._sizes, self._threads = build, sizes, threads
        self._warm: Closable | None = None
        self._lock = threading.Lock()

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self._build, self._sizes, self._threads)

    def __call__(self, call: bytes | None = None) -> object:
        """With no call, it only gets ready."""
        with self._lock:
            if self._warm is None:
                self._check_files()
                self._warm = pickle.loads(self._build)(self._threads)
                weakref.finalize(self, self._warm.close)
        if call is None:
            return None
        function, item = pickle.loads(call)
        return function(self._warm, item)

    def _check_files(self) -> None:
        for path, size in self._sizes.items():
            if not (os.access(path, os.R_OK) and path.stat().st_size == size):
                raise InputError(
                    f"it does not see {path} as this machine does; every worker needs the files "
                    "at the same paths"
                )


@dataclass(eq=False)
class _Task(Generic[Item]):
    item: Item
    deaths: int = 0
    sent_s: float = 0


@dataclass(eq=False)
class _Worker(Generic[Item]):
    resident: distributed.Future[Any]
    starting: distributed.Future[Any] | None
    enlisted_s: float
    running_s: float  # when it was last seen neither paused nor closing
    tasks: dict[distributed.Future[Any], _Task[Item]] = field(default_factory=dict)


@dataclass(eq=False)
class _Dispatcher(Generic[Item, Output]):
    client: distributed.Client
    address: str
    recipe: tuple[bytes, dict[Path, int]]
    function: Callable[[Any, Item], Output]
    items: Iterator[Item]
    wait_s: float

    def __post_init__(self) -> None:
        self._workers: dict[str, _Worker[Item]] = {}
        self._hung: set[str] = set()
        self._fresh = (_Task(item) for item in self.items)
        self._next = next(self._fresh, None)
        self._suspects: deque[_Task[Item]] = deque()  # a worker died holding them
        self._done: deque[tuple[Item, Output | Exception]] = deque()
        self._news = threading.Event()
        self._failed_starts = 0
        self._look_s = 0.0
        self._deadline_s: float | None = None

    def run(self) -> Iterator[tuple[Item, Output | Exception]]:
        while self._next or self._suspects or any(w.tasks for w in self._workers.values()):
            self._news.clear()
            for name, worker in list(self._workers.items()):
                self._collect(name, worker)
            if time.monotonic() >= self._look_s:
                self._look()
            for name, worker in self._workers.items():
                self._feed(name, worker)
            if not self._done:
                self._news.wait(_LOOK_S)
            while self._done:
                yield self._done.popleft()

    def _collect(self, name: str, worker: _Worker[Item]) -> None:
        try:
            if worker.starting and worker.starting.done():
                if isinstance(error := _outcome(worker.starting), Exception):
                    raise ClusterError(f"the worker {name} cannot start: {error}") from error
                worker.starting, self._failed_starts = None, 0
            for future in [future for future in worker.tasks if future.done()]:
                self._done.append((worker.tasks[future].item, _outcome(future)))
                del worker.tasks[future]
        except _LOST:
            self._lose(name)
        else:
            self._drop_if_hung(name, worker)

    def _drop_if_hung(self, name: str, worker: _Worker[Item]) -> None:
        """Dask notices a worker that stops answering, but not a thread that is stuck in one."""
        overdue_s = time.monotonic() - MAX_ITEM_S
        oldest = next(iter(worker.tasks), None)
        if oldest is not None and worker.tasks[oldest].sent_s < overdue_s:
            cause = f"the worker {name} did not finish it in {MAX_ITEM_S:g} s"
            self._done.append((worker.tasks.pop(oldest).item, DeviceError(cause)))
        elif not (worker.starting and worker.enlisted_s < overdue_s):
            return
        self._hung.add(name)
        self._lose(name)

    def _lose(self, name: str) -> None:
        worker = self._workers.pop(name)
        logger.warning("lost the worker %s", name)
        self._failed_starts += worker.starting is not None
        for task in worker.tasks.values():
            task.deaths += 1
            if task.deaths < MAX_DEATHS:
                self._suspects.append(task)
            else:
                cause = f"{MAX_DEATHS} workers died on it, of a crash or for want of memory"
                self._done.append((task.item, DeviceError(cause)))
        if self._failed_starts >= MAX_DEATHS and all(w.starting for w in self._workers.values()):
            raise ClusterError("the workers die as they start; see their logs and memory limits")

    def _look(self) -> None:
        if self.client.status != "running":
            raise ClusterError(f"lost the Dask scheduler at {self.address}")
        listed = self.client.scheduler_info(n_workers=-1)["workers"]
        running = {name for name in listed if listed[name]["status"] == "running"} - self._hung
        now_s = time.monotonic()
        for name, worker in list(self._workers.items()):
            if name in running:
                worker.running_s = now_s
            elif name not in listed or now_s > worker.running_s + self.wait_s:
                self._lose(name)

        if running:
            self._deadline_s = None
        elif self._deadline_s is None:
            self._deadline_s = now_s + self.wait_s
            logger.warning("waiting up to %g s for a worker at %s", self.wait_s, self.address)
        elif now_s > self._deadline_s:
            advice = f"start one with `dask worker {self.address}`"
            if listed.keys() & self._hung:
                advice = "those there have hung; restart them"
            elif listed:
                advice = "those there are paused or closing; raise their --memory-limit"
            raise ClusterError(f"no worker is running at {self.address}: {advice}")

        for name in running - self._workers.keys():
            with contextlib.suppress(OSError, *_LOST):  # it has just gone
                self._enlist(name, listed[name]["nthreads"])
        self._look_s = time.monotonic() + _LOOK_S

    def _enlist(self, name: str, threads: int) -> None:
        # Through the standard library, since no function of ours is sure to be there.
        ask = functools.partial(self.client.run, pkgutil.resolve_name, "fastmargin:__version__")
        try:
            found = self.client.sync(ask, workers=[name], callback_timeout=self.wait_s)
        except TimeoutError:
            logger.warning("the worker %s does not answer", name)
            self._hung.add(name)
            return
        except ImportError as error:
            raise ClusterError(f"the worker {name} cannot import fastmargin: {error}") from error
        if found[name] != fastmargin.__version__:
            raise ClusterError(
                f"the worker {name} runs fastmargin {found[name]}, and this is "
                f"{fastmargin.__version__}; install the same everywhere"
            )
        resident = _Resident(*self.recipe, threads)
        sent = self.client.scatter(resident, workers=[name], hash=False, timeout=_LOOK_S)
        now_s = time.monotonic()
        self._workers[name] = _Worker(sent, self._submit(name, sent, None), now_s, now_s)

    def _feed(self, name: str, worker: _Worker[Item]) -> None:
        """A suspect runs alone, so that an item that kills workers takes no other with it."""
        while not worker.starting and len(worker.tasks) < _IN_FLIGHT:
            if self._suspects and not worker.tasks:
                task = self._suspects.popleft()
            elif self._suspects or not self._next or any(t.deaths for t in worker.tasks.values()):
                return
            else:
                task, self._next = self._next, next(self._fresh, None)
            call, task.sent_s = pickle.dumps((self.function, task.item)), time.monotonic()
            worker.tasks[self._submit(name, worker.resident, call)] = task

    def _submit(
        self, name: str, resident: distributed.Future[Any], call: bytes | None
    ) -> distributed.Future[Any]:
        # The scheduler unpickles each task, and need not have fastmargin for this one.
        try:
            future = self.client.submit(operator.call, resident, call, workers=[name], pure=False)
        except distributed.client.ClosedClientError as error:
            raise ClusterError(f"lost the Dask scheduler at {self.address}") from error
        news = self._news
        future.add_done_callback(lambda _: news.set())
        return future


def _outcome(future: distributed.Future[Any]) -> Any:
    """Its value or its own exception. Raises one of `_LOST` if it went with its worker."""
    if future.status == "error" and not isinstance(error := future.exception(), _LOST):
        return error
    try:
        return future.result(_FETCH_S)
    except OSError as error:
        raise CancelledError from error
